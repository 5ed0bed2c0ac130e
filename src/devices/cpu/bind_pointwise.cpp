#include <map>

#include "devices/cpu/binder.hpp"

namespace legato::cpu {
namespace {

using op::Binary;
using op::Unary;

template <class Kind>
std::optional<Opcode> look_up(const std::map<Kind, Opcode>& opcodes, Kind kind) {
  const auto found = opcodes.find(kind);
  return found == opcodes.end() ? std::nullopt : std::optional(found->second);
}

Axes result_order(const View& leader, const std::vector<View>& operands) {
  Axes order = leader.order();

  // Pairs, such as complex numbers, are parted into planes when something is broadcast across them.
  constexpr Index kMinPlane = 16;
  const int inner = order.back();
  const auto is_broadcast = [&](const View& view) { return view.strides[inner] == 0 && view.footprint() > 1; };
  if (leader.extents[inner] == 2 && leader.size() >= 2 * kMinPlane && std::ranges::any_of(operands, is_broadcast))
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return order;
}

/// Whether a chain would have to gather a small constant piecemeal. It is laid out like the result instead.
bool is_awkward_constant(const Schedule& schedule, const View& operand, const View& result) {
  constexpr Index kLargest = 4096;
  constexpr Index kShortRow = 16;
  if (!schedule.buffer(operand).is_constant() || operand.footprint() == 1 || operand.strides[0] != 0 ||
      result.size() > kLargest * result.extents[0])
    return false;
  const auto loops = loops_over(result.order(), operand.sliced(0, 0, 1));
  return loops.back().stride[0] > 1 || (loops.size() > 2 && loops.back().count < kShortRow);
}

}  // namespace

View Binder::compute(Opcode opcode, std::vector<View> operands, DType dtype) {
  const PerAxis extents = operands[0].extents;
  const Axes order = result_order(leader_of(operands), operands);
  const View result = View::dense(0, extents, order);
  for (View& operand : operands) {
    if (!is_awkward_constant(schedule_, operand, result)) continue;
    const Tensor laid_out = schedule_.elements_of(operand.sliced(0, 0, 1).transposed(order));
    operand = schedule_.constant(laid_out).transposed(inverse(order)).broadcast(extents);
  }
  return add_chain(static_cast<int>(opcode), operands, dtype, order);
}

bool Binder::bind_pointwise(std::optional<Opcode> opcode) {
  if (!opcode) return false;
  const PerAxis extents = output_extents();
  std::vector<View> operands;
  for (std::size_t i = 0; i < node_->inputs.size(); ++i) operands.push_back(view(i).broadcast(extents));
  return define(compute(*opcode, std::move(operands), node_->outputs[0].dtype()));
}

bool Binder::bind(const Unary& op) {
  static const std::map<Unary::Kind, Opcode> kOpcodes{
      {Unary::neg, Opcode::neg},     {Unary::abs, Opcode::abs},           {Unary::sign, Opcode::sign},
      {Unary::floor, Opcode::floor}, {Unary::ceil, Opcode::ceil},         {Unary::round, Opcode::round},
      {Unary::sqrt, Opcode::sqrt},   {Unary::exp, Opcode::exp},           {Unary::expm1, Opcode::expm1},
      {Unary::log, Opcode::log},     {Unary::tanh, Opcode::tanh},         {Unary::sigmoid, Opcode::sigmoid},
      {Unary::erf, Opcode::erf},     {Unary::softplus, Opcode::softplus}, {Unary::sin, Opcode::sin},
      {Unary::cos, Opcode::cos},     {Unary::erfc, Opcode::erfc},         {Unary::gelu, Opcode::gelu}};
  return input_type(0) == DType::f32 && bind_pointwise(look_up(kOpcodes, op.kind));
}

bool Binder::bind(const Binary& op) {
  static const std::map<Binary::Kind, Opcode> kOpcodes{
      {Binary::add, Opcode::add},     {Binary::sub, Opcode::sub},     {Binary::mul, Opcode::mul},
      {Binary::div, Opcode::div},     {Binary::pow, Opcode::pow},     {Binary::min, Opcode::min},
      {Binary::max, Opcode::max},     {Binary::leaky, Opcode::leaky}, {Binary::elu, Opcode::elu},
      {Binary::equal, Opcode::equal}, {Binary::less, Opcode::less},   {Binary::less_equal, Opcode::less_equal}};
  static const std::map<Binary::Kind, Opcode> kOfIntegers{{Binary::add, Opcode::add_i32},
                                                          {Binary::mul, Opcode::mul_i32},
                                                          {Binary::min, Opcode::min_i32},
                                                          {Binary::max, Opcode::max_i32},
                                                          {Binary::equal, Opcode::equal_i32}};
  if (input_type(0) == DType::i32) return bind_pointwise(look_up(kOfIntegers, op.kind));
  const bool is_logic =
      input_type(0) == DType::boolean && (op.compares() || op.kind == Binary::min || op.kind == Binary::max);
  return (input_type(0) == DType::f32 || is_logic) && bind_pointwise(look_up(kOpcodes, op.kind));
}

bool Binder::bind(const op::Select&) {
  return (input_type(1) == DType::f32 || input_type(1) == DType::boolean) && bind_pointwise(Opcode::select);
}

bool Binder::bind(const op::Cast& op) {
  if (op.to == DType::f16 && input_type(0) == DType::f32) return bind_pointwise(Opcode::to_half);
  const bool has_levels = input_type(0) == DType::u8 || input_type(0) == DType::i8;
  if (has_levels && op.to == DType::i16) return bind_pointwise(Opcode::copy);
  if (has_levels && op.to == DType::i32) return bind_pointwise(Opcode::to_i32);
  if (op.to != DType::f32) return false;
  if (input_type(0) == DType::i32) return bind_pointwise(Opcode::from_i32);
  return converting_access(input_type(0)) && bind_pointwise(Opcode::copy);
}

View Binder::everywhere(float number) { return filled(Tensor::scalar(number), output_extents()).pieces[0].view; }

bool Binder::bind(const op::Quantize& op) {
  const PerAxis extents = output_extents();
  return define(compute(Opcode::quantize,
                        {view(0).broadcast(extents), view(1).broadcast(extents), everywhere(op.lowest())}, op.to));
}

bool Binder::bind(const op::AddLevels& op) {
  const auto scaled = [&](std::size_t i, float factor) {
    return compute(Opcode::scale, {view(i).broadcast(output_extents()), everywhere(factor)}, DType::f32);
  };
  const View sum = compute(Opcode::add, {scaled(0, op.left), scaled(1, op.right)}, DType::f32);
  const View zero = everywhere(0);
  return define(compute(Opcode::quantize, {compute(Opcode::add, {sum, everywhere(op.offset)}, DType::f32), zero, zero},
                        DType::u8));
}

}  // namespace legato::cpu
