#include "rewrite/halves.hpp"

#include "graph/elements.hpp"
#include "graph/patterns.hpp"
#include "rewrite/rewrite.hpp"

namespace legato {
Rule gather_before_widening() {
  return {"gather_before_widening", [](Builder& b, Value* y) -> Value* {
            if (!y->made_by<op::Gather>() || y->dtype() != DType::f32 || !y->input(0)->made_by<op::Cast>())
              return nullptr;
            Value* table = y->input(0)->input(0);
            if (!table->is_constant() || table->dtype() != DType::f16) return nullptr;
            return b.cast(b.make(y->node->op, {table, y->input(1)}), DType::f32);
          }};
}

void round_weights_to_halves(Graph& graph) {
  graph.prune();
  Builder b(graph);
  std::unordered_map<const Value*, Value*> narrowed;
  for (Node* node : graph.take_nodes()) {
    const bool has_table = op_as<op::Gather>(node->op) && node->output()->known == Value::at_run;
    const bool has_left = op_as<op::MatMul>(node->op) && node->output()->known == Value::at_run;
    Value** weights = has_weights(*node) ? &node->inputs[1] : has_table || has_left ? &node->inputs[0] : nullptr;
    if (weights && (*weights)->is_constant() && (*weights)->dtype() == DType::f32 &&
        product((*weights)->shape()).value() >= kFewestHalves) {
      const auto [entry, is_new] = narrowed.emplace(*weights, *weights);
      b.name = (*weights)->node->name;
      if (const auto halves = is_new ? rounded_to_halves((*weights)->evaluate()) : std::nullopt)
        entry->second = b.cast(b.constant(*halves), DType::f32);
      *weights = entry->second;
    }
    graph.keep(*node);
  }
  rewrite(graph, std::array{gather_before_widening()});
}

}  // namespace legato
