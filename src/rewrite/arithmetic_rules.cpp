// Rules that do arithmetic at compile time, or in a cheaper way.
#include <cmath>
#include <numbers>

#include "graph/elements.hpp"
#include "graph/patterns.hpp"
#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

using op::Binary;

bool has_constant_weights(const Value* y) {
  return column_axis(y) && y->users <= 1 && is_float(y->dtype()) && y->input(1)->is_constant() &&
         !are_whole(y->input(1));
}

/// A product with constant weights, with nothing but a bias per column on top.
std::optional<WithConstant> match_biased_product(const Value* y) {
  const auto sum = match_constant(y, Binary::add);
  const bool matches =
      sum && y->users <= 1 && has_constant_weights(sum->variable) && is_per_column(sum->constant, sum->variable);
  return matches ? sum : std::nullopt;
}

Value* with_scaled_weights(Builder& b, Value* y, Value* factors) {
  Value* weights = y->input(1);
  Value* scaled = nullptr;
  if (const auto* conv = y->made_by<op::ConvTranspose>()) {
    const Dim groups = conv->groups;
    const Shape shape{groups, floor_div(weights->dim(0), groups), weights->dim(1),
                      product(std::span(weights->shape()).subspan(2))};
    Value* all = b.broadcast(b.along(factors, 0, 1), {groups * shape[2]});
    scaled = b.reshape(b.mul(b.reshape(weights, shape), b.reshape(all, {groups, 1, shape[2], 1})), weights->shape());
  } else {
    scaled = b.mul(weights, b.along(factors, y->made_by<op::Conv>() ? 0 : -1, weights->rank()));
  }
  b.name = y->node->name;
  return b.make(y->node->op, {y->input(0), scaled});
}

/// (x W + b) * c = x (W c) + b c, which takes in batch normalisation.
Value* scale_weights(Builder& b, Value* y) {
  const auto scaled = match_constant(y, Binary::mul);
  if (!scaled) return nullptr;
  const auto biased = match_biased_product(scaled->variable);
  Value* product = biased ? biased->variable : scaled->variable;
  if (!has_constant_weights(product) || !is_per_column(scaled->constant, product)) return nullptr;
  // An infinite factor would turn weights of zero into NaN.
  const auto is_finite = [](double factor) { return std::isfinite(factor); };
  if (!std::ranges::all_of(Elements<double>(scaled->constant->tensor()), is_finite)) return nullptr;

  Value* result = with_scaled_weights(b, product, scaled->constant);
  return biased ? b.add(result, b.mul(biased->constant, scaled->constant)) : result;
}

Value* merge_biases(Builder& b, Value* y) {
  const auto outer = match_constant(y, Binary::add);
  const auto inner = outer ? match_biased_product(outer->variable) : std::nullopt;
  if (!outer || !inner || !is_per_column(outer->constant, inner->variable)) return nullptr;
  return b.add(inner->variable, b.add(inner->constant, outer->constant));
}

/// a (b c) = (a c) b for a number c, where a is scaled already or b is longer: attention then leaves its keys alone.
Value* scale_shorter_operand(Builder& b, Value* y) {
  const auto scaled = y->made_by<op::MatMul>() ? match_constant(y->input(1), Binary::mul) : std::nullopt;
  if (!scaled || !single_value(*scaled->constant) || y->input(1)->users > 1) return nullptr;
  const auto both = match_constant(y->input(0), Binary::mul);
  if (both && y->dtype() == DType::f32 && single_value(*both->constant) && y->input(0)->users == 1)
    return b.matmul(b.mul(both->variable, b.mul(both->constant, scaled->constant)), scaled->variable);
  const Dim excess = y->dim(-1) - y->dim(-2);
  if (excess.lowest() < 0 || excess == 0) return nullptr;
  return b.matmul(b.mul(y->input(0), scaled->constant), scaled->variable);
}

Value* operand_of(const Value* y, Binary::Kind kind, std::size_t input) {
  const auto* binary = y ? y->made_by<Binary>() : nullptr;
  return binary && binary->kind == kind ? y->input(input) : nullptr;
}

/// The sum behind a mean over fixed axes.
const Value* sum_behind_mean(const Value* y) {
  const Value* total = operand_of(y, Binary::div, 0);
  const auto* sum = total ? total->made_by<op::Reduce>() : nullptr;
  if (!sum || sum->kind != op::Reduce::sum) return nullptr;
  const Dim count = product(part(total->input(0)->shape(), sum->first, sum->last));
  return count.is_constant() && single_value(*y->input(1)) == static_cast<double>(count.value()) ? total : nullptr;
}

/// x, if `y` is x less its mean over these axes.
Value* uncentered(const Value* y, const op::AlongAxes& axes) {
  const Value* total = sum_behind_mean(operand_of(y, Binary::sub, 1));
  if (!total || total->input(0) != y->input(0)) return nullptr;
  const auto* sum = total->made_by<op::Reduce>();
  return sum->first == axes.first && sum->last == axes.last ? y->input(0) : nullptr;
}

/// Layer and RMS normalisation as exporters spell them out: x / sqrt(mean(x * x) + epsilon).
Value* recognise_normalisation(Builder& b, Value* y) {
  const Value* root = operand_of(y, Binary::div, 1);
  const auto* unary = root ? root->made_by<op::Unary>() : nullptr;
  const auto padded =
      unary && unary->kind == op::Unary::sqrt ? match_constant(root->input(0), Binary::add) : std::nullopt;
  const auto epsilon = padded ? single_value(*padded->constant) : std::nullopt;
  const Value* total = epsilon ? sum_behind_mean(padded->variable) : nullptr;
  Value* squared = total ? operand_of(total->input(0), Binary::mul, 0) : nullptr;
  if (!squared || squared != total->input(0)->input(1) || y->dtype() != DType::f32) return nullptr;

  const op::AlongAxes axes = *total->made_by<op::Reduce>();
  Value* x = uncentered(squared, axes);
  const bool centered = x != nullptr && x == uncentered(y->input(0), axes);
  if (!centered && squared != y->input(0)) return nullptr;
  return b.make(op::Normalize{axes, static_cast<float>(*epsilon), centered}, {centered ? x : squared});
}

/// x, if `y` is 1 + erf(x / sqrt 2).
Value* behind_normal_step(const Value* y) {
  const auto sum = match_constant(y, Binary::add);
  const auto* erf = sum && single_value(*sum->constant) == 1 ? sum->variable->made_by<op::Unary>() : nullptr;
  if (!erf || erf->kind != op::Unary::erf) return nullptr;
  for (const Binary::Kind kind : {Binary::mul, Binary::div}) {
    const auto scaled = match_constant(sum->variable->input(0), kind);
    const double wanted = kind == Binary::div ? std::numbers::sqrt2 : 1 / std::numbers::sqrt2;
    if (scaled && std::abs(single_value(*scaled->constant).value_or(0) / wanted - 1) < 2e-7) return scaled->variable;
  }
  return nullptr;
}

/// The product of x, a half and 1 + erf(x / sqrt 2), in any order.
Value* recognise_gelu(Builder& b, Value* y) {
  for (std::size_t side = 0; side < 2; ++side) {
    const Value* pair = operand_of(y, Binary::mul, side);
    if (!operand_of(pair, Binary::mul, 0)) continue;
    const Values factors{pair->input(0), pair->input(1), y->input(1 - side)};
    const auto is_half = [](Value* factor) { return single_value(*factor) == 0.5; };
    for (const Value* factor : factors) {
      Value* x = behind_normal_step(factor);
      if (x && contains(factors, x) && std::ranges::any_of(factors, is_half)) return b.unary(op::Unary::gelu, x);
    }
  }
  return nullptr;
}

/// As when attention is exported with a mask that hides nothing.
Value* skip_zero_addend(Builder&, Value* y) {
  const auto sum = match_constant(y, Binary::add);
  return sum && sum->variable->shape() == y->shape() && !is_per_column(sum->constant, sum->variable) &&
                 column_axis(sum->variable) && is_zeros(sum->constant)
             ? sum->variable
             : nullptr;
}

Value* select_without_negation(Builder& b, Value* y) {
  const auto negation = y->made_by<op::Select>() ? match_constant(y->input(0), Binary::equal) : std::nullopt;
  if (!negation || negation->variable->dtype() != DType::boolean || single_value(*negation->constant) != 0)
    return nullptr;
  return b.select(negation->variable, y->input(2), y->input(1));
}

Value* expand_power(Builder& b, Value* y) {
  const auto power = match_constant(y, Binary::pow);
  if (!power || !is_float(y->dtype())) return nullptr;
  const auto exponent = single_value(*power->constant);
  Value* x = power->variable;
  if (exponent == 1) return x;
  if (exponent == 2) return b.mul(x, x);
  if (exponent == 3) return b.mul(b.mul(x, x), x);
  if (exponent == -1) return b.div(1.0, x);
  if (exponent == 0.5) return b.unary(op::Unary::sqrt, x);
  return nullptr;
}

}  // namespace

std::span<const Rule> arithmetic_rules() {
  static constexpr std::array kRules{Rule{"scale_weights", scale_weights},
                                     Rule{"merge_biases", merge_biases},
                                     Rule{"scale_shorter_operand", scale_shorter_operand},
                                     Rule{"recognise_normalisation", recognise_normalisation},
                                     Rule{"recognise_gelu", recognise_gelu},
                                     Rule{"skip_zero_addend", skip_zero_addend},
                                     Rule{"select_without_negation", select_without_negation},
                                     Rule{"expand_power", expand_power}};
  return kRules;
}

}  // namespace legato
