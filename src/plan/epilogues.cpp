#include "plan/epilogues.hpp"

#include <cmath>

#include "graph/patterns.hpp"

namespace legato {
namespace {

std::optional<float> zero_point_of(const Node* node) {
  const auto* quantize = node ? op_as<op::Quantize>(node->op) : nullptr;
  const double zero = quantize && quantize->to == DType::u8 ? single_value(*node->inputs[1]).value_or(-1) : -1;
  return zero >= 0 && zero <= UINT8_MAX && zero == std::round(zero) ? std::optional(static_cast<float>(zero))
                                                                    : std::nullopt;
}

}  // namespace

Epilogues::Epilogues(const Graph& graph) : last_user_(graph.value_count()) {
  for (Node* node : graph.nodes())
    for (const Value* input : node->inputs) last_user_[input->id] = node;
}

Value* Epilogues::constant_of_next(const Value* product, op::Binary::Kind kind) const {
  Node* next = next_after(product);
  const auto match = next ? match_constant(next->output(), kind) : std::nullopt;
  return match && is_per_column(match->constant, product) ? match->constant : nullptr;
}

void Epilogues::take_next(const Value* product) {
  Node* next = next_after(product);
  taken_.insert(next);
  results_[product->node] = next->output();
}

Value* Epilogues::take_per_column(const Value* product, op::Binary::Kind kind) {
  Value* constant = constant_of_next(product, kind);
  if (constant != nullptr) take_next(product);
  return constant;
}

std::optional<float> Epilogues::take_limit(const Value* product, op::Binary::Kind kind, std::optional<float> only) {
  Value* constant = constant_of_next(product, kind);
  const auto limit = static_cast<float>(constant ? single_value(*constant).value_or(NAN) : NAN);
  if (std::isnan(limit) || limit != only.value_or(limit)) return {};
  take_next(product);
  return limit;
}

const Value* Epilogues::earlier_operand(const Value* product) const {
  const Node* next = next_after(product);
  const Value* other = next->inputs[next->inputs[0] == result_of(product->node) ? 1 : 0];
  return other->known == Value::at_run && other->id < product->id && other->shape() == product->shape() ? other
                                                                                                        : nullptr;
}

bool Epilogues::take_cast_to_reals(const Value* product) {
  const Node* next = next_after(product);
  if (!next || !op_as<op::Cast>(next->op) || next->outputs[0].dtype() != DType::f32) return false;
  take_next(product);
  return true;
}

std::optional<float> Epilogues::take_quantize(const Value* product) {
  const auto zero = zero_point_of(next_after(product));
  if (zero) take_next(product);
  return zero;
}

std::optional<std::pair<op::AddLevels, const Value*>> Epilogues::take_added_levels(const Value* product) {
  const Node* next = next_after(product);
  const Value* other = next && op_as<op::AddLevels>(next->op) ? earlier_operand(product) : nullptr;
  if (!other) return {};
  op::AddLevels sum = *op_as<op::AddLevels>(next->op);
  if (other == next->inputs[0]) std::swap(sum.left, sum.right);
  take_next(product);
  return std::pair(sum, other);
}

bool Epilogues::leads_to_levels(const Value* product) const {
  Node* next = next_after(product);
  for (const op::Binary::Kind kind : {op::Binary::mul, op::Binary::max, op::Binary::min}) {
    const auto match = next ? match_constant(next->output(), kind) : std::nullopt;
    if (match && (kind == op::Binary::mul ? is_per_column(match->constant, product)
                                          : !std::isnan(single_value(*match->constant).value_or(NAN))))
      next = only_user(next->output());
  }
  return zero_point_of(next).has_value();
}

const Value* Epilogues::take_addend(const Value* product, const std::function<bool(const Value*)>& will_do) {
  const Node* next = next_after(product);
  const auto* sum = next ? op_as<op::Binary>(next->op) : nullptr;
  if (!sum || sum->kind != op::Binary::add) return nullptr;
  const Value* other = earlier_operand(product);
  if (!other || (will_do && !will_do(other))) return nullptr;
  take_next(product);
  return other;
}

}  // namespace legato
