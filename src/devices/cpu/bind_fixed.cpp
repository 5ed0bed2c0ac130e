#include "devices/cpu/binder.hpp"

namespace legato::cpu {
namespace {

FixedParams params_of(FixedParams::Kind kind, const op::Saturating& op, Index length = 1) {
  return {.kind = kind, .length = length, .low = op.low, .high = op.high, .saturations = op.saturations};
}

}  // namespace

bool Binder::bind_fixed(FixedParams params, const std::vector<View>& operands, int summed_axes) {
  const PerAxis extents = output_extents();
  const View y = schedule_.allocate(DType::i16, extents);
  const auto encode = [params, summed_axes](const Task& task, Encoder& encoder) {
    const View& result = task.writes[0];
    const std::vector<View> views = joined({result}, task.reads);
    FixedParams placed = params;
    for (std::size_t i = 0; i < views.size(); ++i) placed.operands.at(i) = encoder.address(views[i]);
    std::vector<Loop<FixedParams::kOperands>> loops;
    for (int axis = 0; axis < result.rank() - summed_axes; ++axis) {
      Loop<FixedParams::kOperands> loop{result.extents[axis]};
      for (std::size_t i = 0; i < (params.kind == FixedParams::table ? 2 : views.size()); ++i)
        loop.stride.at(i) = views[i].extents[axis] == 1 ? 0 : views[i].strides[axis];
      nest(loops, loop);
    }
    placed.columns = take_innermost(loops);
    placed.outer = encoder.table(loops);
    encoder.step(placed);
  };
  const bool multiplies_lines = params.kind == FixedParams::dots || params.kind == FixedParams::dots_of_bytes;
  schedule_.add({.reads = operands,
                 .writes = {y},
                 .encode = encode,
                 .writes_any_rows = true,
                 .work = multiplies_lines ? y.size() * params.length : 0});
  return define(y);
}

bool Binder::bind(const op::ToFixed& op) {
  FixedParams params = params_of(FixedParams::from_reals, op);
  params.scale = op.scale;
  return bind_fixed(params, {view(0)});
}

bool Binder::bind(const op::FixedTable& op) {
  return bind_fixed(params_of(FixedParams::table, op, input(1).extents[0]), {view(0), dense(1)});
}

bool Binder::bind(const op::FixedSum& op) {
  using enum op::FixedSum::Inputs;
  const int rank = source(a)->rank();
  if (input(a).pieces.empty()) return false;
  std::vector<View> operands;
  for (std::size_t i = 0; i < node_->inputs.size(); ++i)
    operands.push_back(i < a || op.axes == 0 ? view(i) : lines(i, rank - op.axes, rank));
  if (op.axes == 0)
    return bind_fixed(params_of(operands.size() > c ? FixedParams::pairs : FixedParams::products, op), operands);
  const auto kind = input_type(b) == DType::i8 ? FixedParams::dots_of_bytes : FixedParams::dots;
  return bind_fixed(params_of(kind, op, operands[a].extents[rank - op.axes]), operands, op.axes);
}

bool Binder::bind_fixed_extreme(const op::Reduce& op) {
  const View x = lines(0, op.first, op.last);
  return bind_fixed(
      params_of(op.kind == op::Reduce::min ? FixedParams::smallest : FixedParams::largest, {}, x.extents[op.first]),
      {x});
}

}  // namespace legato::cpu
