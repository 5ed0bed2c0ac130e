// The layers of a fixed-point program. Values are int16, and embedded/legato_arithmetic.h says what becomes of them.
#pragma once

#include <atomic>

#include "graph/ops/facts.hpp"

namespace legato::op {

struct Saturating {
  /// The layer's own limits. Passing one of those is no saturation.
  std::int32_t low = INT32_MIN, high = INT32_MAX;
  std::atomic<Index>* saturations = nullptr;  ///< The program's counter, once the graph is lowered.
};

/// round(x * scale) of f32. NaN saturates, and becomes 0.
struct ToFixed : Saturating {
  static constexpr std::string_view name = "to_fixed";
  float scale = 1;

  static Type infer(Types inputs);
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(low, high, scale); }
};

/// The exact sum of a * b over the last axes, rescaled. With no such axes, it may be a * b + c * d. The inputs
/// broadcast along the other axes, and with such axes b may be int8.
struct FixedSum : Saturating {
  static constexpr std::string_view name = "fixed_sum";
  static constexpr std::size_t arity = kAnyArity;
  static constexpr Index kMostTerms = 65'000;
  enum Inputs : std::uint8_t { gain, bias, a, b, c, d };
  int axes = 0;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(low, high, axes); }
};

/// (x, segments [count, 3]): a piecewise-linear function.
struct FixedTable : Saturating {
  static constexpr std::string_view name = "fixed_table";
  static constexpr std::size_t arity = 2;

  static Type infer(Types inputs);
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  static bool is_parameter(std::size_t input) { return input == 1; }
  auto fields() { return std::tie(low, high); }
};

}  // namespace legato::op
