#include "rewrite/rewrite.hpp"

#include <unordered_map>

namespace legato {
namespace {

/// One pass in running order. Returns whether anything changed.
bool sweep(Graph& graph, std::span<const Rule> rules) {
  std::unordered_map<const Value*, Value*> replacements;
  const auto update = [&](Value*& value) {
    if (const auto found = replacements.find(value); found != replacements.end()) value = found->second;
  };
  Builder builder(graph);
  for (Node* node : graph.take_nodes()) {
    std::ranges::for_each(node->inputs, update);
    graph.keep(*node);
    Value* value = node->output();
    if (value->known != Value::at_run || node->outputs.size() > 1) continue;
    builder.name = node->name;
    for (const Rule& rule : rules) {
      Value* better = within([&] { return node->name; }, [&] { return rule.propose(builder, value); });
      if (better == nullptr) continue;
      Shape shape = value->shape();
      require(better->dtype() == value->dtype() && unify(shape, better->shape()), "{}: rule '{}' turned {} into {}",
              node->name, rule.name, value->type, better->type);
      better->users += value->users;
      replacements[value] = better;
      break;
    }
  }
  std::ranges::for_each(graph.outputs, update);
  std::ranges::for_each(graph.next_states, update);
  graph.prune();
  return !replacements.empty();
}

}  // namespace

void rewrite(Graph& graph, std::span<const Rule> rules) {
  // A rule that moves something up a chain gains one node per sweep; this keeps the time linear.
  constexpr int kMaxSweeps = 16;
  graph.prune();
  for (int i = 0; i < kMaxSweeps && sweep(graph, rules);) ++i;
}

std::vector<Rule> general_rules() {
  std::vector<Rule> rules;
  for (const auto family : {movement_rules(), arithmetic_rules()})
    rules.insert(rules.end(), family.begin(), family.end());
  return rules;
}

}  // namespace legato
