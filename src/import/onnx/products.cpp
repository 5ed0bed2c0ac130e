// Matrix products and Fourier transforms.
#include <cmath>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

Value* gemm(Call& n) {
  require(n[1]->rank() == 2, "{} is not a matrix", n[1]->type);
  const float alpha = n.real("alpha", 1);
  const float beta = n.real("beta", 1);
  const bool has_whole_factors = alpha == std::floor(alpha) && beta == std::floor(beta);
  const auto wide = [&](Value* x) { return has_whole_factors ? n.widened(x) : n.as_real(x); };
  const auto operand = [&](Value* x, std::string_view flag) {
    return wide(n.flag(flag) && x->rank() > 1 ? n.move_axis(x, -1, -2) : x);
  };
  const auto scaled = [&](Value* x, float factor) { return factor == 1 ? x : n.mul(x, factor); };
  Value* y = scaled(n.matmul(operand(n[0], "transA"), operand(n[1], "transB")), alpha);
  return n.cast(n.has(2) && beta != 0 ? n.add(y, scaled(wide(n[2]), beta)) : y, n[0]->dtype());
}

Value* with_length(Call& n, Value* x, const Dim& length) {
  x = n.slice(x, -2, 0, min(length, x->dim(-2)));
  return n.pad(x, -2, 0, length - x->dim(-2));
}

/// The whole spectrum of a real signal of `length`, from its first half.
Value* mirrored(Call& n, Value* half, const Dim& length) {
  half = with_length(n, half, floor_div(length, 2) + 1);
  if (half->dim(-1) == 1) half = n.pad(half, -1, 0, 1);
  const Dim missing = length - half->dim(-2);
  Value* conjugate = n.cast(n.constant(Tensor::of<float>({1, -1}, {2})), half->dtype());
  return n.concat({half, n.mul(n.slice(half, -2, missing, missing, -1), conjugate)}, -2);
}

Value* dft(Call& n) {
  const int rank = n[0]->rank();
  const int axis = n.has(2) ? absolute_axis(n.integer_of(2), rank) : n.axis(n.opset < 20 ? 1 : -2, rank);
  require(axis < rank - 1, "the last axis holds the real and imaginary parts, and cannot be transformed");
  const bool inverse = n.flag("inverse");
  const bool one_sided = n.flag("onesided");
  const bool to_real = inverse && one_sided;

  Value* x = n.move_axis(n[0], axis, -2);
  Dim length = to_real ? (x->dim(-2) - 1) * 2 : x->dim(-2);
  if (n.has(1)) length = n.size_of(1);
  x = to_real ? mirrored(n, x, length) : with_length(n, x, length);
  Value* y = n.make(op::Dft{one_sided && !inverse ? floor_div(length, 2) + 1 : length, inverse}, {x});
  if (to_real) y = n.slice(y, -1, 0, 1);
  if (inverse) y = n.div(y, n.scalar(y->dtype(), length));
  return n.move_axis(y, -2, axis);
}

Value* stft(Call& n) {
  Value* signal = n[0]->rank() == 2 ? n.insert_axis(n[0], 2) : n[0];
  require(signal->rank() == 3, "{} is not a batch of signals", signal->type);
  const Dim hop = n.size_of(1);
  const Dim length = n.has(3) ? n.size_of(3) : product(n[2]->shape());
  Value* frames = n.make(op::Frames(1, floor_div(signal->dim(1) - length, hop) + 1, length, hop), {signal});
  if (n.has(2)) frames = n.mul(frames, n.along(n[2], 0, 2));
  return n.make(op::Dft{n.flag("onesided", true) ? floor_div(length, 2) + 1 : length}, {frames});
}

}  // namespace

void add_products(Table& table) {
  table["MatMul"] = [](Call& n) { return n.matmul(n[0], n[1]); };
  table["Gemm"] = gemm;
  table["Det"] = [](Call& n) { return n.make(op::Det(), {n[0]}); };
  table["DFT"] = dft;
  table["STFT"] = stft;
}

}  // namespace legato::onnx
