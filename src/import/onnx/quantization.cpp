// Integers that stand for reals through a scale and a zero point. Their sums of products are exact.
#include <cmath>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

constexpr double kHighestByte = 255;

/// Rounds `steps`, moves it by the zero point if there is one, and saturates it.
Value* quantized(Builder& b, Value* steps, Value* zero_point, DType dtype) {
  require(is_integer(dtype) && size_of(dtype) <= 2, "cannot quantize to {}", dtype);
  const double levels = std::ldexp(1.0, 8 * static_cast<int>(size_of(dtype)));
  const double lowest = dtype == DType::i8 || dtype == DType::i16 ? -levels / 2 : 0;
  Value* y = b.unary(op::Unary::round, b.widened(steps));
  if (zero_point) y = b.add(y, b.cast(zero_point, y->dtype()));
  return b.cast(b.clamp(y, lowest, lowest + levels - 1), dtype);
}

/// A scale or a zero point of input `x`: one number, a vector along `axis`, or already of the input's rank.
Value* spread(Call& n, std::size_t input, const Value& x, Index axis) {
  Value* given = n[input];
  if (given->rank() > 1) return given;
  if (!n.may_hold(1 - is_equal(product(given->shape()), 1))) return n.reshape(given, {});
  const int along = absolute_axis(axis, x.rank());
  require(may_equal(given->dim(0), x.dim(along)), "{} does not fit axis {} of {}", given->type, axis, x.type);
  return n.along(given, along, x.rank());
}

/// Likewise for QuantizeLinear and DequantizeLinear, where each may also serve a block along the axis.
Value* linear_parameter(Call& n, std::size_t input) {
  const Index given_axis = n.integer("axis", 1);
  const Index block = n.integer("block_size", 0);
  require(block >= 0 && block <= kMaxOpenAxis, "the block size {} is not valid", block);
  if (block == 0) {
    require(n[input]->rank() <= 1, "{} needs a block size", n[input]->type);
    return spread(n, input, *n[0], given_axis);
  }
  const int axis = absolute_axis(given_axis, n[0]->rank());
  const Dim length = n[0]->dim(axis);
  Shape blocks = n[0]->shape();
  blocks[axis] = ceil_div(length, block);
  require(unify(blocks, n[input]->shape()), "{} does not fit blocks of {} in {}", n[input]->type, block, n[0]->type);
  return n.slice(n.repeat(n.reshape(n[input], blocks), axis, 1, min(length, block)), axis, 0, length);
}

Value* linear_zero_point(Call& n) { return n.has(2) ? linear_parameter(n, 2) : nullptr; }

DType dtype_attribute(Call& n, std::string_view attribute, DType absent) {
  const Index code = n.integer(attribute, 0);
  return code == 0 ? absent : dtype_from_code(code);
}

Value* centered(Builder& b, Value* x, Value* zero_point, DType dtype) {
  require(is_integer(x->dtype()), "{} is not quantized", x->type);
  return zero_point ? b.reshape(b.sub(b.cast(x, dtype), b.cast(zero_point, dtype)), x->shape()) : b.cast(x, dtype);
}

Value* quantize(Call& n) {
  n.ignore({"saturate"});  // It concerns only the 8-bit floats.
  const DType precision = dtype_attribute(n, "precision", is_float(n[1]->dtype()) ? n[1]->dtype() : DType::f64);
  require(is_float(precision), "cannot divide in {}", precision);
  Value* steps = n.div(n.cast(n[0], precision), n.cast(linear_parameter(n, 1), precision));
  const DType dtype = dtype_attribute(n, "output_dtype", n.has(2) ? n[2]->dtype() : DType::u8);
  return n.reshape(quantized(n, steps, linear_zero_point(n), dtype), n[0]->shape());
}

Value* dequantize(Call& n) {
  Value* scale = n.cast(linear_parameter(n, 1), DType::f32);
  Value* y = n.mul(centered(n, n[0], linear_zero_point(n), DType::f32), scale);
  return n.cast(n.reshape(y, n[0]->shape()), dtype_attribute(n, "output_dtype", n[1]->dtype()));
}

Values dynamic_quantize(Call& n) {
  require_float(n[0]->type);
  const auto extreme = [&](op::Reduce::Kind kind) {
    return n.reshape(n.reduce(kind, n[0], axis_range(0, n[0]->rank())), {});
  };
  Value* low = n.min(extreme(op::Reduce::min), 0.0);
  Value* range = n.sub(n.max(extreme(op::Reduce::max), 0.0), low);
  Value* scale = n.select(n.equal(range, 0.0), 1.0, n.div(range, kHighestByte));
  Value* zero_point = quantized(n, n.div(n.unary(op::Unary::neg, low), scale), nullptr, DType::u8);
  return {quantized(n, n.div(n[0], scale), zero_point, DType::u8), scale, zero_point};
}

/// The inputs that hold an operand and its zero point.
struct Quantized {
  std::size_t values, zero_point;

  Value* exact(Call& n, Index axis, DType dtype) const {
    return centered(n, n[values], n.has(zero_point) ? spread(n, zero_point, *n[values], axis) : nullptr, dtype);
  }
};

Value* integer_matmul(Call& n, Quantized a, Quantized b) {
  return n.matmul(a.exact(n, -2, DType::i32), b.exact(n, -1, DType::i32));
}

/// Convolution is defined on reals; f64 holds any such sum exactly.
Value* integer_conv(Call& n, Quantized x, Quantized weights) {
  return n.cast(n.apply("Conv", {x.exact(n, 1, DType::f64), weights.exact(n, 0, DType::f64)}), DType::i32);
}

/// The end of QLinearMatMul and QLinearConv, whose inputs 6 and 7 describe the output.
Value* requantized(Call& n, Value* sums, Value* left_scale, Value* right_scale) {
  Value* factor = n.div(n.mul(left_scale, right_scale), n.reshape(n[6], {}));
  Value* steps = n.mul(n.cast(sums, DType::f32), n.cast(factor, DType::f32));
  return quantized(n, n.reshape(steps, sums->shape()), n.reshape(n[7], {}), n[7]->dtype());
}

Value* qlinear_matmul(Call& n) {
  return requantized(n, integer_matmul(n, {0, 2}, {3, 5}), spread(n, 1, *n[0], -2), spread(n, 4, *n[3], -1));
}

Value* qlinear_conv(Call& n) {
  Value* sums = integer_conv(n, {0, 2}, {3, 5});
  if (n.has(8)) sums = n.add(sums, n.along(n[8], 1, sums->rank()));
  return requantized(n, sums, n.reshape(n[1], {}), spread(n, 4, *sums, 1));
}

}  // namespace

void add_quantization(Table& table) {
  table["QuantizeLinear"] = quantize;
  table["DequantizeLinear"] = dequantize;
  table["DynamicQuantizeLinear"] = dynamic_quantize;
  table["MatMulInteger"] = [](Call& n) { return integer_matmul(n, {0, 2}, {1, 3}); };
  table["ConvInteger"] = [](Call& n) { return integer_conv(n, {0, 2}, {1, 3}); };
  table["QLinearMatMul"] = qlinear_matmul;
  table["QLinearConv"] = qlinear_conv;
}

}  // namespace legato::onnx
