#include "plan/schedule.hpp"

namespace legato {
namespace {

/// Keeps the expressions that the stores need, and the reads that those need.
void remove_unused_expressions(Task& chain) {
  std::vector<bool> is_used(chain.expressions.size());
  for (const int stored : chain.stored) is_used[stored] = true;
  for (std::size_t i = is_used.size(); i-- > 0;)
    for (int k = 0; is_used[i] && k < chain.expressions[i].arity; ++k)
      is_used[chain.expressions[i].operands.at(k)] = true;

  std::vector<int> moved_to(is_used.size());
  std::vector<Expression> kept;
  std::vector<View> reads;
  for (std::size_t i = 0; i < is_used.size(); ++i) {
    if (!is_used[i]) continue;
    moved_to[i] = static_cast<int>(kept.size());
    Expression& expression = kept.emplace_back(chain.expressions[i]);
    for (int k = 0; k < expression.arity; ++k) expression.operands.at(k) = moved_to[expression.operands.at(k)];
    if (!expression.is_load()) continue;
    reads.push_back(std::move(chain.reads[expression.operands[0]]));
    expression.operands[0] = static_cast<int>(reads.size()) - 1;
  }
  for (int& stored : chain.stored) stored = moved_to[stored];
  chain.expressions = std::move(kept);
  chain.reads = std::move(reads);
}

/// Whether a ring's seam, wherever it is, falls between two positions of the view's outermost axis.
bool passes_seam_evenly(const View& view, Index frame) {
  const auto [low, high] = view.range();
  if (low != view.offset) return false;
  if (low / frame == high / frame) return true;
  int outermost = 0;
  const auto stride = [&](int axis) { return view.extents[axis] > 1 ? view.strides[axis] : 0; };
  for (int axis = 1; axis < view.rank(); ++axis)
    if (stride(axis) > stride(outermost)) outermost = axis;
  const Index unit = std::gcd(stride(outermost), frame);
  return low / unit == view.sliced(outermost, 0, 1).range().second / unit;
}

/// Where `written` would have to be for `copy` to have nothing to do.
std::optional<View> destination(const View& written, const Task& copy) {
  const Axes order = copy.reads[0].order();
  const View from = copy.reads[0].transposed(order);
  if (!written.is_dense() || !from.is_dense() || from.offset != written.offset || from.size() != written.size())
    return {};
  return copy.writes[0].transposed(order).reshaped(written.extents);
}

}  // namespace

View place_of(const Mosaic::Piece& piece, const View& whole) {
  return {whole.buffer, whole.offset + dot(piece.origin, whole.strides), piece.view.extents, whole.strides};
}

View Schedule::add_buffer(Buffer buffer, const PerAxis& extents, const PerAxis& strides) {
  buffer.size = element_count(extents);
  buffers.push_back(buffer);
  return {static_cast<int>(buffers.size()) - 1, 0, extents, strides};
}

View Schedule::allocate(DType dtype, const PerAxis& extents, const Axes& order) {
  return add_buffer({dtype}, extents, View::dense(0, extents, order).strides);
}

View Schedule::constant(const Tensor& tensor) {
  const Address address{Regions::constants, reinterpret_cast<Index>(constants.emplace_back(tensor).data())};
  return add_buffer({.dtype = tensor.dtype(), .address = address, .constant = static_cast<int>(constants.size()) - 1},
                    tensor.shape(), dense_strides(tensor.shape()));
}

Tensor Schedule::elements_of(const View& walked) const {
  const Buffer& source = buffer(walked);
  Tensor tensor(source.dtype, walked.extents.vector());
  const std::byte* elements =
      constants.at(source.constant).data() + walked.offset * static_cast<Index>(size_of(source.dtype));
  copy_elements(source.dtype, walked.extents, elements, walked.strides, tensor.data(), dense_strides(walked.extents));
  return tensor;
}

Task& Schedule::add(Task task) {
  task.name = name;
  task.strand = strand;
  return tasks.emplace_back(std::move(task));
}

void Schedule::copy(View from, const View& to) {
  if (buffer(from).is_ring() && !passes_seam_evenly(from, buffer(from).frame)) {
    const Buffer ring = buffer(from);
    const View straight = allocate(ring.dtype, {ring.size});
    copy(View{from.buffer, 0, straight.extents, straight.strides}, straight);
    from.buffer = straight.buffer;
  }
  add({.kind = Task::copy, .reads = {from}, .writes = {to}});
}

void Schedule::copy(const Mosaic& from, const View& to) {
  for (const Mosaic::Piece& piece : from.pieces) copy(piece.view, place_of(piece, to));
}

View Schedule::materialize(const Mosaic& from, DType dtype, const Axes& order) {
  View to = allocate(dtype, from.extents, order);
  copy(from, to);
  return to;
}

void Schedule::remove_unread() {
  std::vector<bool> is_read(buffers.size());
  const auto is_wanted = [&](const View& view) { return is_read[view.buffer] || !buffer(view).is_scratch(); };
  for (auto task = tasks.rbegin(); task != tasks.rend(); ++task) {
    if (task->kind == Task::chain) {
      for (Index i = std::ssize(task->writes) - 1; i >= 0; --i) {
        if (is_wanted(task->writes[i])) continue;
        task->writes.erase(task->writes.begin() + i);
        task->stored.erase(task->stored.begin() + i);
      }
      remove_unused_expressions(*task);
    }
    if (std::ranges::none_of(task->writes, is_wanted)) task->writes.clear();
    if (task->writes.empty()) continue;
    for (const View& read : task->reads) is_read[read.buffer] = true;
  }
  std::erase_if(tasks, [](const Task& task) { return task.writes.empty(); });
}

void Schedule::forward_writes() {
  struct Use {
    int reads = 0, last_reader = -1, writer = -1;
  };
  std::vector<Use> uses(buffers.size());
  int last_failure = -1;
  for (int i = 0; i < std::ssize(tasks); ++i) {
    for (const View& read : tasks[i].reads) {
      ++uses[read.buffer].reads;
      uses[read.buffer].last_reader = i;
    }
    for (const View& write : tasks[i].writes) uses[write.buffer].writer = i;
    if (tasks[i].may_fail) last_failure = i;
  }

  for (Task& copy : tasks) {
    if (copy.kind != Task::copy || !buffer(copy.reads[0]).is_scratch() || buffer(copy.writes[0]).is_ring()) continue;
    const Use& use = uses[copy.reads[0].buffer];
    Task& writer = tasks[use.writer];
    if (use.reads > 1 || (writer.kind != Task::chain && !writer.writes_any_rows)) continue;
    // A state may change only once nothing more needs its old value, and nothing can fail.
    const bool is_state = buffer(copy.writes[0]).state >= 0;
    if (is_state && (writer.strand || use.writer <= std::max(uses[copy.writes[0].buffer].last_reader, last_failure)))
      continue;

    View& written = *std::ranges::find(writer.writes, copy.reads[0].buffer, &View::buffer);
    const auto target = destination(written, copy);
    // A copy transposes many axes sooner than a chain scatters along them.
    const bool may_scatter = writer.kind == Task::chain && written.rank() <= 2;
    if (!target || (!may_scatter && !target->is_contiguous_along(target->rank() - 1))) continue;
    buffers[written.buffer].forwarded_to = target->buffer;
    written = *target;
    copy.writes.clear();
  }
  std::erase_if(tasks, [](const Task& task) { return task.writes.empty(); });
}

}  // namespace legato
