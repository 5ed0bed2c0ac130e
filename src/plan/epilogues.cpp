#include "plan/epilogues.hpp"

#include <cmath>

#include "graph/patterns.hpp"

namespace legato {

Epilogues::Epilogues(const Graph& graph) : last_user_(graph.value_count()) {
  for (Node* node : graph.nodes())
    for (const Value* input : node->inputs) last_user_[input->id] = node;
}

Node* Epilogues::next_after(const Value* product) const {
  const Value* result = result_of(product->node);
  return result->users == 1 ? last_user_[result->id] : nullptr;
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

const Value* Epilogues::take_addend(const Value* product, const std::function<bool(const Value*)>& will_do) {
  const Node* next = next_after(product);
  const auto* sum = next ? op_as<op::Binary>(next->op) : nullptr;
  if (!sum || sum->kind != op::Binary::add) return nullptr;
  const Value* other = next->inputs[next->inputs[0] == result_of(product->node) ? 1 : 0];
  if (other->known != Value::at_run || other->id >= product->id || other->shape() != product->shape()) return nullptr;
  if (will_do && !will_do(other)) return nullptr;
  take_next(product);
  return other;
}

}  // namespace legato
