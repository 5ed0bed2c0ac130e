// Matrix products.
#include "devices/cuda/binder.hpp"

namespace legato::cuda {
namespace {

/// The axes of a product's result by their part in it, each from the outermost in.
struct Roles {
  Axes batch, rows;  ///< The right operand is the same along all rows.
  int columns;

  Axes order() const { return joined(joined(batch, rows), {columns}); }
};

/// Some axes of a view as one, if strides allow.
std::optional<Loop<1>> as_one(const View& view, const Axes& axes) {
  const auto loops = loops_over(axes, view);
  if (loops.size() > 1) return {};
  return loops.empty() ? Loop<1>() : loops[0];
}

/// The transpose of a view, as BLAS would describe it. Its address is left open.
std::optional<Gemm::Matrix> as_matrix(const View& view, const Axes& batch_axes, const Axes& row_axes) {
  const auto batch = as_one(view, batch_axes);
  const auto rows = as_one(view, row_axes);
  const auto columns = as_one(view, {view.rank() - 1});
  if (!batch || !rows || batch->stride[0] < 0) return {};
  for (const bool is_transposed : {false, true}) {
    const Loop<1>& inner = is_transposed ? *rows : *columns;
    const Loop<1>& outer = is_transposed ? *columns : *rows;
    const Index leading = outer.count == 1 ? inner.count : outer.stride[0];
    if ((inner.count == 1 || inner.stride[0] == 1) && leading >= inner.count)
      return Gemm::Matrix{{}, is_transposed, leading, batch->stride[0]};
  }
  return {};
}

PerAxis with_last(PerAxis extents, Index last) {
  extents.back() = last;
  return extents;
}

PerAxis result_extents(const Mosaic& left, const Mosaic& right) {
  PerAxis extents = with_last(left.extents, right.extents.back());
  for (std::size_t axis = 0; axis + 2 < extents.size(); ++axis)
    if (extents[axis] == 1) extents[axis] = right.extents[axis];
  return extents;
}

/// `y` is dense, with its columns innermost.
ProductParams plain_product(const View& a, const View& b, const View& y, const Finish& finish, const Encoder& encoder) {
  const int last = y.rank() - 1;
  const View rows = a.sliced(last, 0, 1).broadcast(y.extents);
  const View columns = b.sliced(last - 1, 0, 1).broadcast(y.extents);
  return {operand_of(a, encoder),
          operand_of(b, encoder),
          operand_of(y, encoder),
          finish,
          walk_of<2>(loops_over(y.order(), rows, columns)),
          Divisor(y.extents.back()),
          narrow_index(y.size()),
          narrow_index(a.extents.back()),
          narrow_index(a.strides.back()),
          narrow_index(b.strides[last - 1])};
}

}  // namespace

std::vector<View> Binder::Ending::with(std::vector<View> reads) const {
  for (const auto* view : {&bias, &addend})
    if (*view) reads.push_back(**view);
  return reads;
}

Finish Binder::Ending::finish(const Encoder& encoder) const {
  return {operand_of(bias, encoder), operand_of(addend, encoder), low, high};
}

Binder::Ending Binder::ending_for(const Tail& tail, const Axes& order, DType dtype) {
  Ending ending{.low = tail.low, .high = tail.high};
  if (tail.bias) ending.bias = arranged(schedule_.constant(*tail.bias), {0}, dtype);
  if (tail.addend) ending.addend = arranged(values_[tail.addend->id], order, dtype);
  return ending;
}

bool Binder::wants_library(Index multiply_adds) const {
  constexpr Index kFewest = 4096;  // Below it, a library's tiles are mostly padding.
  const Settings::Libraries choice = context_.settings.libraries;
  return is_float(input_type(0)) && choice != Settings::never &&
         multiply_adds >= (choice == Settings::always ? 1 : kFewest);
}

void Binder::bind(const op::MatMul&) { define_product(multiply(input(0), input(1), lowering_.tails.at(node_))); }

View Binder::multiply(const Mosaic& left, const Mosaic& right, const Tail& tail, bool needs_batches_outside) {
  const PerAxis extents = result_extents(left, right);
  const int rank = static_cast<int>(extents.size());
  const Index batches = element_count(part(right.extents, 0, rank - 2));
  if (wants_library(element_count(extents) / batches * left.extents.back()))
    return multiply_by_library(left, right, tail, needs_batches_outside);

  const DType dtype = input_type(0);
  const auto whole = [&](const Mosaic& value) {
    return value.is_whole() ? value.pieces[0].view : schedule_.materialize(value, dtype, value.order());
  };
  Axes order = axis_range(0, rank);
  std::stable_partition(order.begin(), order.end() - 2, [&](int axis) { return right.extents[axis] > 1; });
  const Ending ending = ending_for(tail, order, dtype);
  View y = schedule_.allocate(dtype, extents, order);
  const auto encode = [ending](const Task& task, Encoder& encoder) {
    encoder.step(plain_product(task.reads[0], task.reads[1], task.writes[0], ending.finish(encoder), encoder));
  };
  schedule_.add({.reads = ending.with({whole(left), whole(right)}), .writes = {y}, .encode = encode});
  return y;
}

View Binder::multiply_by_library(const Mosaic& left, const Mosaic& right, const Tail& tail,
                                 bool needs_batches_outside) {
  const PerAxis extents = result_extents(left, right);
  const int last = static_cast<int>(extents.size()) - 1;
  const DType dtype = product_type();
  Roles roles{.columns = last};
  for (const int axis : left.order())
    if (axis == last - 1 || (axis < last && right.extents[axis] == 1)) roles.rows.push_back(axis);
  for (int axis = 0; axis < last - 1; ++axis)
    if (right.extents[axis] > 1) roles.batch.push_back(axis);

  // An operand is copied only if the library cannot read it, and keeps its order then if that will do.
  const auto readable = [&](const Mosaic& value, const PerAxis& full, const Axes& rows) {
    const auto fits = [&](const View& view) { return as_matrix(view.broadcast(full), roles.batch, rows).has_value(); };
    if (value.is_whole() && fits(value.pieces[0].view)) {
      const View& own = value.pieces[0].view;
      if (is_ready(own, dtype)) return own.broadcast(full);
      if (fits(View::dense(0, own.extents, own.order()))) return arranged(own, own.order(), dtype).broadcast(full);
    }
    if (fits(View::dense(0, value.extents, roles.order())))
      return arranged(value, roles.order(), dtype).broadcast(full);
    return arranged(value.broadcast(full), roles.order(), dtype);
  };
  const View a = readable(left, with_last(extents, left.extents.back()), roles.rows);
  const View b = readable(right, right.extents, {last - 1});

  // Heads that lie side by side in their values do so in the result, where the next product wants them.
  const Gemm::Matrix of_b = as_matrix(b, roles.batch, {last - 1}).value();
  const bool interleaves = !needs_batches_outside && !of_b.is_transposed && of_b.batch_stride == extents.back() &&
                           of_b.leading > extents.back();
  const Axes order = interleaves ? joined(joined(roles.rows, roles.batch), {last}) : roles.order();
  const Ending ending = ending_for(tail, order, dtype);
  View y = schedule_.allocate(dtype, extents, order);

  const auto encode = [=, allows_tf32 = context_.settings.allows_tf32](const Task&, Encoder& encoder) {
    const auto matrix = [&](const View& view, const Axes& rows) {
      Gemm::Matrix described = as_matrix(view, roles.batch, rows).value();
      described.address = encoder.address(view);
      return described;
    };
    const auto address = [&](const std::optional<View>& view) {
      return view ? std::optional(encoder.address(*view)) : std::nullopt;
    };
    // Row-major y = a b is column-major y' = b' a'.
    encoder.step(Gemm{dtype, allows_tf32, ending.low == 0, extents.back(), as_one(y, roles.rows)->count,
                      a.extents.back(), as_one(y, roles.batch)->count, matrix(b, {last - 1}), matrix(a, roles.rows),
                      matrix(y, roles.rows), address(ending.addend), address(ending.bias),
                      plain_product(a, b, y, ending.finish(encoder), encoder)});
  };
  schedule_.add({.reads = ending.with({a, b}), .writes = {y}, .encode = encode});
  return y;
}

}  // namespace legato::cuda
