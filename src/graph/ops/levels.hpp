// The 8-bit levels of a model that arrives quantized. Their arithmetic is that of f32, step by step.
#pragma once

#include "graph/ops/pointwise.hpp"

namespace legato::op {

/// (x, zero): round(x) + zero, within the range of u8 or i8. NaN becomes the lowest level.
struct Quantize : Pointwise {
  static constexpr std::string_view name = "quantize";
  static constexpr std::size_t arity = 2;
  DType to;

  explicit Quantize(DType dtype = DType::u8) : to(dtype) {}
  float lowest() const { return to == DType::i8 ? INT8_MIN : 0; }
  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(to); }
};

/// (a, b) of u8: the level nearest to a * left + b * right + offset.
struct AddLevels : Pointwise {
  static constexpr std::string_view name = "add_levels";
  static constexpr std::size_t arity = 2;
  float left = 1, right = 1, offset = 0;

  static Type infer(Types inputs);
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(left, right, offset); }
};

}  // namespace legato::op
