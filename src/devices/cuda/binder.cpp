#include "devices/cuda/binder.hpp"

#include "plan/memory.hpp"
#include "plan/placement.hpp"

namespace legato::cuda {

Binder::Binder(const Graph& graph, const BoundGraph& bound, const Lowering& lowering, Context& context, Steps& plan)
    : ViewBinder(graph, bound, lowering.epilogues, plan, parallel),
      lowering_(lowering),
      context_(context),
      steps_(plan) {
  for (const BoundNode& node : bound.nodes())
    if (!lowering.epilogues.has_taken(node.node)) bind_node(node.node, node.op);
  write_results();
}

bool Binder::bind_kernel(const Op& op) {
  // With no elements to read, the reference knows what comes out or what is wrong.
  const auto is_empty = [&](const Value* value) { return values_[value->id].pieces.empty(); };
  const bool reads_nothing = !node_->inputs.empty() && is_empty(source(0)) && !lowering_.tails.contains(node_);
  if (!has_kernel(*node_) || reads_nothing) return false;
  std::visit(
      [this](const auto& actual) {
        if constexpr (requires { this->bind(actual); }) this->bind(actual);
      },
      op);
  return true;
}

bool Binder::is_ready(const View& view, DType dtype) const {
  const Buffer& buffer = schedule_.buffer(view);
  return buffer.stays_put() && buffer.constant < 0 && buffer.dtype == dtype;
}

View Binder::arranged(const Mosaic& value, const Axes& order, DType dtype) {
  if (!value.is_whole()) return schedule_.materialize(value, dtype, order);
  const View& from = value.pieces[0].view;
  const Buffer buffer = schedule_.buffer(from);
  if (is_ready(from, dtype) && from.transposed(order).is_dense()) return from;
  for (auto [made, end] = arrangements_.equal_range(from.buffer); made != end; ++made) {
    const Arrangement& old = made->second;
    if (old.from.same_as(from) && old.order == order && old.dtype == dtype) return old.to;
  }
  View to;
  if (buffer.constant >= 0) {
    const std::byte* address =
        steps_.constants
            .emplace_back(context_.upload(schedule_.constants[buffer.constant], from.transposed(order), dtype))
            .get();
    to = schedule_.add_buffer({dtype, 0, {Regions::constants, reinterpret_cast<Index>(address)}}, from.extents,
                              View::dense(0, from.extents, order).strides);
  } else {
    // As a chain, it joins the one that makes the value.
    to = add_chain(chains_.code_for({Instruction::cast, 0, buffer.dtype, dtype}), {from}, dtype, order);
  }
  arrangements_.insert({from.buffer, {from, order, dtype, to}});
  return to;
}

void Binder::encode() {
  schedule_.fuse_chains(
      [&](const Task& first, const Task& second) { return chains_.may_join(schedule_, first, second); });
  schedule_.remove_unread();
  for (Task& task : schedule_.tasks) task.may_fail = task.may_fail || chains_.may_fail(task);
  schedule_.forward_writes();
  steps_.may_fail = std::ranges::any_of(schedule_.tasks, &Task::may_fail);
  steps_.arena_bytes = place_buffers(schedule_, Regions::scratch).bytes;

  steps_.input_bytes.resize(plan_.regions.inputs);
  Index largest = 1;
  for (Buffer& buffer : schedule_.buffers) {
    const auto element_size = static_cast<Index>(size_of(buffer.dtype));
    if (buffer.state >= 0) buffer.lane = plan_.state->slots[buffer.state].bytes / element_size;
    else if (!buffer.stays_put()) buffer.lane = buffer.size / plan_.regions.streams;
    if (const int input = buffer.address.region - Regions::input(0); input >= 0 && input < plan_.regions.inputs)
      steps_.input_bytes[input] = buffer.lane * element_size;
    if (!buffer.is_constant()) largest = std::max({largest, buffer.size, buffer.lane});
  }
  // A group's scratch memory stays modest, and its tensors well within what kernels can count.
  constexpr Index kGroupBytes = Index{1} << 30;
  steps_.wanted_group = static_cast<Index>(
      std::bit_floor<std::uint64_t>(std::max<Index>(kGroupBytes / std::max(steps_.arena_bytes, largest * 4), 1)));

  Encoder encoder(steps_.list, schedule_);
  for (const Task& task : schedule_.tasks) {
    for (const View& read : task.reads) {
      Buffer& buffer = schedule_.buffers[read.buffer];
      if (buffer.constant < 0) continue;
      const Tensor& constant = schedule_.constants[std::exchange(buffer.constant, -1)];
      steps_.constants.push_back(context_.upload(constant, {0, 0, {constant.size()}, {1}}, constant.dtype()));
      buffer.address.offset = reinterpret_cast<Index>(steps_.constants.back().get());
    }
    within([&] { return task.name; },
           [&] { task.kind == Task::kernel ? task.encode(task, encoder) : chains_.encode(task, schedule_, encoder); });
    steps_.nodes.resize(steps_.list.steps.size(), task.name);
  }
  for (std::size_t step = 0; !context_.settings.allows_host && step < steps_.nodes.size(); ++step)
    require(steps_.list.steps[step].kernel != ReferenceParams::id, "{}: it would run on the host", steps_.nodes[step]);
}

}  // namespace legato::cuda
