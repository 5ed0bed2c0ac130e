#include "rewrite/grids.hpp"

#include <cmath>

#include "graph/elements.hpp"
#include "graph/patterns.hpp"

namespace legato {
namespace {

using op::Binary;

bool is_8_bit(DType dtype) { return dtype == DType::u8 || dtype == DType::i8; }

/// levels * scale, where the levels are whole and have the constant's shape.
struct Scaled {
  Value* levels;
  Value* scale = nullptr;
};

/// A constant that is within rounding errors of whole numbers, as those.
Value* as_whole(Builder& b, Value* x) {
  constexpr double kLargest = 512;
  Value* rounded = b.unary(op::Unary::round, b.cast(x, DType::f32));
  Value* is_near = b.less(b.unary(op::Unary::abs, b.sub(b.cast(x, DType::f32), rounded)), 1e-3);
  Value* fits = b.min(is_near, b.less(b.unary(op::Unary::abs, rounded), kLargest));
  return is_zeros(b.logical_not(fits)) ? b.cast(rounded, DType::i16) : nullptr;
}

std::optional<Scaled> scaled_behind(Builder& b, Value* x, int depth = 0) {
  constexpr int kDeepest = 12;
  if (is_8_bit(x->dtype())) return Scaled{x};
  const bool is_exact = x->dtype() == DType::f32 || x->dtype() == DType::f64 || x->dtype() == DType::i32;
  if (!is_exact || depth > kDeepest || x->node->inputs.empty()) return {};
  auto found = scaled_behind(b, x->input(0), depth + 1);
  if (!found) return {};
  auto& [levels, scale] = *found;
  if (x->made_by<op::Cast>()) return scale && !is_float(x->dtype()) ? std::nullopt : found;
  if (x->made_by<op::Reshape>() || x->made_by<op::Transpose>()) {
    if (scale && x->made_by<op::Reshape>()) scale = b.broadcast(scale, levels->shape());
    return Scaled{b.make(x->node->op, {levels}), scale ? b.make(x->node->op, {scale}) : nullptr};
  }
  const auto* binary = x->made_by<Binary>();
  if (!binary || x->shape() != levels->shape()) return {};
  Value* other = b.cast(x->input(1), DType::f32);
  if (binary->kind == Binary::mul && is_float(x->dtype())) return Scaled{levels, scale ? b.mul(scale, other) : other};
  if (binary->kind != Binary::add && binary->kind != Binary::sub) return {};
  if (is_zeros(other)) return found;
  Value* steps = as_whole(b, scale ? b.div(other, scale) : other);
  if (!steps) return {};
  return Scaled{b.binary(binary->kind, b.cast(levels, DType::i16), steps), scale};
}

}  // namespace

std::optional<WholeWeights> whole_weights(Builder& b, Value* weights, int column_axis) {
  const auto found =
      weights->is_constant() && product(weights->shape()) != 0 ? scaled_behind(b, weights) : std::nullopt;
  if (!found) return {};
  Value* scale = found->scale;
  if (scale) {
    Axes others = axis_range(0, scale->rank());
    std::erase(others, column_axis);
    Value* largest = b.reduce(op::Reduce::max, scale, others);
    if (!is_zeros(b.sub(scale, largest))) return {};
    scale = b.flattened(largest);
  }
  if (found->levels->dtype() == DType::i8) return WholeWeights{found->levels, scale};
  const Tensor wide = found->levels->evaluate().cast(DType::i16);
  const auto [low, high] = std::ranges::minmax(wide.as<std::int16_t>());
  if (low < -UINT8_MAX || high > UINT8_MAX) return {};
  return WholeWeights{b.constant(low >= INT8_MIN && high <= INT8_MAX ? wide.cast(DType::i8) : wide), scale};
}

Value* column_sums(Builder& b, Value* whole, int column_axis) {
  const Elements<std::int16_t> weights(whole->evaluate());
  const Lines lines(whole->type.extents(), column_axis, column_axis + 1);
  Elements<Index> sums(Extents{lines.length});
  auto next = weights.begin();
  for (Index outer = 0; outer < lines.outer; ++outer)
    for (Index& sum : sums)
      for (Index inner = 0; inner < lines.inner; ++inner) sum += *next++;
  return b.constant(sums.tensor().cast(DType::i32));
}

std::optional<Rounding> rounding_behind(const Value* levels) {
  if (!is_8_bit(levels->dtype()) || !levels->made_by<op::Cast>() || levels->input(0)->dtype() != DType::f32) return {};
  const double lowest = op::Quantize(levels->dtype()).lowest();
  const auto capped = match_constant(levels->input(0), Binary::min);
  const auto floored = capped ? match_constant(capped->variable, Binary::max) : std::nullopt;
  if (!capped || !floored || single_value(*capped->constant) != lowest + UINT8_MAX ||
      single_value(*floored->constant) != lowest)
    return {};

  const Value* rounded = floored->variable;
  Value* zero = nullptr;
  if (const auto* sum = rounded->made_by<Binary>(); sum && sum->kind == Binary::add) {
    zero = rounded->input(1);
    rounded = rounded->input(0);
    const Value* given = zero->made_by<op::Reshape>() ? zero->input(0) : zero;
    if (!given->made_by<op::Cast>() || !is_8_bit(given->input(0)->dtype())) return {};
  }
  const auto* unary = rounded->made_by<op::Unary>();
  if (!unary || unary->kind != op::Unary::round) return {};
  return Rounding{rounded->input(0), zero};
}

}  // namespace legato
