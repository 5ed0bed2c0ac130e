#pragma once

#include "graph/ops/facts.hpp"

namespace legato::op {

struct Pointwise {
  static Reach reach(Types inputs, std::size_t input, int axis) { return Reach::broadcasting(inputs, input, axis); }
};

struct Unary : Pointwise {
  static constexpr std::string_view name = "unary";
  // clang-format off
  enum Kind : std::uint8_t {
    neg, abs, sign, floor, ceil, round,  // of any number
    sqrt, exp, expm1, log, log1p, tanh, sigmoid, erf, erfc, gelu, softplus, sin, cos, tan,
    asin, acos, atan, sinh, cosh, asinh, acosh, atanh,
  };
  // clang-format on
  Kind kind;

  explicit Unary(Kind which = neg) : kind(which) {}
  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(kind); }
};

struct Binary : Pointwise {
  static constexpr std::string_view name = "binary";
  static constexpr std::size_t arity = 2;
  // clang-format off
  enum Kind : std::uint8_t {
    add, sub, mul,
    div,        ///< Integers round towards zero.
    remainder,  ///< Has the dividend's sign.
    pow,
    min, max,   ///< NaN wins. On booleans these are "and" and "or".
    leaky,      ///< x < 0 ? x * y : x
    elu,        ///< x < 0 ? expm1(x) * y : x
    bit_and, bit_or, bit_xor,
    shift_left, shift_right,  ///< A negative count shifts every bit out. The right shift keeps the sign.
    equal, less, less_equal,
  };
  // clang-format on
  Kind kind;

  explicit Binary(Kind which = add) : kind(which) {}
  bool is_bitwise() const { return kind >= bit_and && kind <= shift_right; }
  bool divides() const { return kind == div || kind == remainder; }
  bool compares() const { return kind >= equal; }
  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(kind); }
};

/// condition ? a : b
struct Select : Pointwise {
  static constexpr std::string_view name = "select";
  static constexpr std::size_t arity = 3;

  static Type infer(Types inputs);
  static Tensor evaluate(Tensors inputs, const Extents& shape);
  static auto fields() { return std::tie(); }
};

struct Cast : Pointwise {
  static constexpr std::string_view name = "cast";
  DType to;

  explicit Cast(DType dtype = DType::f32) : to(dtype) {}
  Type infer(Types inputs) const { return {to, inputs[0].shape}; }
  Tensor evaluate(Tensors inputs, const Extents&) const { return inputs[0].cast(to); }
  auto fields() { return std::tie(to); }
};

/// The same bytes as another type of the same size.
struct BitCast : Pointwise {
  static constexpr std::string_view name = "bit_cast";
  DType to;

  explicit BitCast(DType dtype = DType::f32) : to(dtype) {}
  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const {
    return Tensor(TensorView(to, shape, inputs[0].data()));
  }
  auto fields() { return std::tie(to); }
};

}  // namespace legato::op
