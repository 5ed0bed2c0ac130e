// Pointwise operators, gathers, and operators along lines.
#include "devices/cuda/binder.hpp"

namespace legato::cuda {

void Binder::bind_pointwise(Instruction::Operation operation, std::uint8_t kind) {
  std::vector<View> operands;
  for (std::size_t i = 0; i < node_->inputs.size(); ++i) operands.push_back(view(i).broadcast(output_extents()));
  const DType dtype = node_->outputs[0].dtype();
  const int code = chains_.code_for({operation, kind, node_->inputs.back()->dtype(), dtype});
  define(add_chain(code, operands, dtype, leader_of(operands).order()));
}

void Binder::bind(const op::Gather& op) {
  const Gathering gather = gathering(op);
  const auto encode = [gather](const Task& task, Encoder& encoder) {
    const auto as_bits = [&](const View& view) {
      constexpr std::array kBySize{DType::u8, DType::u16, DType::u32, DType::u64};
      Operand operand = operand_of(view, encoder);
      operand.dtype = kBySize.at(std::countr_zero(operand.element_size));
      return operand;
    };
    encoder.step(GatherParams{as_bits(task.reads[0]), operand_of(gather.indices, encoder), as_bits(gather.to),
                              walk_of<3>(loops_over(gather.order, gather.data, gather.indices, gather.to)),
                              narrow_index(gather.to.size()), narrow_index(gather.length),
                              narrow_index(gather.stride)});
  };
  schedule_.add({.reads = gather.reads, .writes = {gather.to}, .encode = encode, .may_fail = true});
  define(gather.to);
}

void Binder::bind(const op::Reduce& op) { bind_lines(op, {LinesParams::reduce, op.kind}); }

void Binder::bind(const op::ArgReduce& op) {
  bind_lines(op, {op.last_of_ties ? LinesParams::last_best : LinesParams::first_best,
                  op.largest ? op::Reduce::max : op::Reduce::min});
}

void Binder::bind(const op::CumSum& op) {
  bind_lines(op, {LinesParams::scan, op.kind == op::CumSum::sum ? op::Reduce::sum : op::Reduce::product});
}

void Binder::bind(const op::Softmax& op) { bind_rescaling(op, {Instruction::softmax, op.log}); }

void Binder::bind(const op::Normalize& op) {
  bind_rescaling(op, {.operation = Instruction::normalize, .kind = op.centered, .epsilon = op.epsilon});
}

void Binder::bind_rescaling(const op::AlongAxes& op, const Instruction& instruction) {
  constexpr Index kShortest = 32;  // Of lines that are worth a block each.
  const View x = view(0);
  const Index length = Lines(x.extents, op.first, op.last).length;
  if (length < kShortest || length > Chains::kLongestLine)
    return bind_lines(op, {LinesParams::like_chain, op::Reduce::sum, instruction});
  Axes order = x.order();
  std::ranges::stable_partition(order, [&](int axis) { return !op.covers(axis); });
  define(add_chain(chains_.code_for(instruction, length), {x}, input_type(0), order));
}

void Binder::bind_lines(const op::AlongAxes& op, LinesParams params) {
  // The lines' axes are joined into the first of them, or into a further one if there are none.
  const PerAxis& extents = input(0).extents;
  const Index length = Lines(extents, op.first, op.last).length;
  const auto around = [&](Index count) {
    return part(extents, 0, op.first).append(std::array{count}).append(part(extents, op.last, extents.size()));
  };
  const auto direct = view(0).reshaped(around(length));
  const View x =
      direct ? *direct : view_in_order(0, with_innermost(input(0).order(), op.first, op.last)).refined(around(length));
  const bool keeps_length = params.operation == LinesParams::scan || params.operation == LinesParams::like_chain;
  const View y = schedule_.allocate(node_->outputs[0].dtype(), around(keeps_length ? length : 1), x.order());

  params.lines = narrow_index(x.size() / length);
  params.length = narrow_index(length);
  params.x_stride = narrow_index(x.strides[op.first]);
  params.y_stride = narrow_index(y.strides[op.first]);
  params.walk = walk_of<2>(loops_over(x.order(), x.sliced(op.first, 0, 1), y));
  // Many lines that lie side by side are read best by a thread each.
  constexpr Index kManyLines = 4096;
  params.takes_block = params.operation != LinesParams::scan && length >= kThreads &&
                       (params.x_stride == 1 || params.lines < kManyLines);
  const auto encode = [params](const Task& task, Encoder& encoder) {
    LinesParams placed = params;
    placed.x = operand_of(task.reads[0], encoder);
    placed.y = operand_of(task.writes[0], encoder);
    encoder.step(placed);
  };
  schedule_.add({.reads = {x}, .writes = {y}, .encode = encode});
  define(y.refined(output_extents()));
}

}  // namespace legato::cuda
