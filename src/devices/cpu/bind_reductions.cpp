#include "devices/cpu/binder.hpp"

namespace legato::cpu {
namespace {

/// Up to this length, pointwise operations on slices beat a pass that combines lanes.
constexpr Index kShortAxis = 4;

}  // namespace

bool Binder::bind(const op::Reduce& op) {
  if (input_type(0) == DType::i16 && op.kind >= op::Reduce::min && op.first < op.last && !input(0).pieces.empty())
    return bind_fixed_extreme(op);
  if (input_type(0) != DType::f32 || op.kind == op::Reduce::product || input(0).pieces.empty()) return false;
  const PerAxis extents = output_extents();
  PerAxis joined = extents;
  const Index length = joined[op.first] = Lines(input(0).extents, op.first, op.last).length;
  const auto direct = view(0).reshaped(joined);
  const bool is_usable = direct && (length <= kShortAxis || direct->is_contiguous_along(direct->order().back()));
  const View x = is_usable ? *direct : lines(0, op.first, op.last);

  const auto kind = op.kind == op::Reduce::sum   ? ReduceParams::sum
                    : op.kind == op::Reduce::min ? ReduceParams::min
                                                 : ReduceParams::max;
  if (length <= kShortAxis) {
    constexpr std::array kOpcodes{Opcode::add, Opcode::min, Opcode::max};
    View total = x.sliced(op.first, 0, 1);
    for (Index i = 1; i < length; ++i)
      total = compute(kOpcodes.at(kind), {total, x.sliced(op.first, i, 1)}, DType::f32);
    return define(total);
  }

  const Axes order = x.order();
  const View y = schedule_.allocate(DType::f32, extents, order);
  const auto encode = [=, axis = op.first](const Task&, Encoder& encoder) {
    auto loops = loops_over(order, y, x);
    for (Loop<2>& loop : loops) std::swap(loop.stride[0], loop.stride[1]);
    const Index columns = x.strides[axis] == 1 ? 1 : take_innermost(loops).count;
    const Loop<2> rows = take_innermost(loops);
    encoder.step(ReduceParams{kind, encoder.address(x), encoder.address(y), encoder.table(loops), rows, length,
                              x.strides[axis], columns});
  };
  schedule_.add({.reads = {x}, .writes = {y}, .encode = encode});
  return define(y);
}

/// A running sum over a few frames, as cumulative normalisation takes at each step.
bool Binder::bind(const op::CumSum& op) {
  constexpr Index kLongest = 33;
  const Index length = input(0).extents[op.first];
  if (input_type(0) != DType::f32 || op.kind != op::CumSum::sum || op.last != op.first + 1 || length > kLongest)
    return false;
  const View x = view(0);
  View total = x.sliced(op.first, 0, 1);
  Mosaic result = total;
  for (Index i = 1; i < length; ++i) {
    total = compute(Opcode::add, {total, x.sliced(op.first, i, 1)}, DType::f32);
    result.append(total, op.first);
  }
  return define(std::move(result));
}

template <class Params>
bool Binder::bind_lines(const op::AlongAxes& op, Params params) {
  if (input_type(0) != DType::f32 || op.first == op.last) return false;
  const View x = lines(0, op.first, op.last);
  const View y = schedule_.allocate(DType::f32, x.extents, with_innermost(x.order(), op.first, op.first + 1));
  const auto encode = [=, axis = op.first](const Task&, Encoder& encoder) {
    auto loops = loops_over(y.order(), x.sliced(axis, 0, 1), y);
    const Loop<2> rows = take_innermost(loops);
    Params placed = params;
    placed.lines = {encoder.address(x), encoder.address(y), encoder.table(loops), rows, x.extents[axis]};
    encoder.step(placed);
  };
  schedule_.add({.reads = {x}, .writes = {y}, .encode = encode});
  return define(y.refined(output_extents()));
}

bool Binder::bind(const op::Softmax& op) {
  constexpr Index kLongest = 256;  // Of lines whose weights are summed one by one.
  constexpr Index kFewestColumns = 16;
  const auto x = as_view(0);
  if (!x || input_type(0) != DType::f32 || op.last != op.first + 1 || x->extents[op.first] > kLongest ||
      x->is_contiguous_along(op.first))
    return bind_lines(op, SoftmaxParams{.log = op.log});

  // Lines that lie side by side stay so. One stream decides, or their number would change the order of sums.
  const View y = schedule_.allocate(DType::f32, x->extents, x->order());
  const auto one_stream = loops_over(x->order(), x->sliced(op.first, 0, 1).sliced(0, 0, 1), y);
  if (one_stream.empty() || one_stream.back().count < kFewestColumns ||
      one_stream.back().stride != std::array<Index, 2>{1, 1})
    return bind_lines(op, SoftmaxParams{.log = op.log});
  const auto encode = [x = *x, y, op](const Task&, Encoder& encoder) {
    auto loops = loops_over(x.order(), x.sliced(op.first, 0, 1), y);
    const Index columns = take_innermost(loops).count;
    const Loop<2> rows = take_innermost(loops);
    encoder.step(
        SoftmaxParams{{encoder.address(x), encoder.address(y), encoder.table(loops), rows, x.extents[op.first]},
                      op.log,
                      columns,
                      {x.strides[op.first], y.strides[op.first]}});
  };
  schedule_.add({.reads = {*x}, .writes = {y}, .encode = encode});
  return define(y);
}

bool Binder::bind(const op::Normalize& op) {
  return bind_lines(op, NormalizeParams{.epsilon = op.epsilon, .centered = op.centered});
}

}  // namespace legato::cpu
