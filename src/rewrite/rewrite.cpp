#include "rewrite/rewrite.hpp"

#include <unordered_map>

namespace legato {
namespace {

/// One pass in running order. Returns whether anything changed.
bool sweep(Graph& graph, std::span<const Rule> rules) {
  Rebuild b(graph);
  b.run(graph.take_nodes(), [&](Node& node) {
    Value* value = node.output();
    if (value->known != Value::at_run || node.outputs.size() > 1) return;
    for (const Rule& rule : rules) {
      Value* better = within([&] { return node.name; }, [&] { return rule.propose(b, value); });
      if (better == nullptr) continue;
      Shape shape = value->shape();
      require(better->dtype() == value->dtype() && unify(shape, better->shape()), "{}: rule '{}' turned {} into {}",
              node.name, rule.name, value->type, better->type);
      better->users += value->users;
      return b.replace(value, better);
    }
  });
  return b.has_changed();
}

}  // namespace

void Rebuild::run(const std::vector<Node*>& nodes, const std::function<void(Node&)>& visit) {
  for (Node* node : nodes) {
    for (Value*& input : node->inputs) input = current(input);
    graph_.keep(*node);
    name = node->name;
    visit(*node);
  }
  for (Values* results : {&graph_.outputs, &graph_.next_states})
    for (Value*& result : *results) result = current(result);
  graph_.prune();
}

Value* Rebuild::current(Value* value) const {
  const auto found = replacements_.find(value);
  return found == replacements_.end() ? value : found->second;
}

void rewrite(Graph& graph, std::span<const Rule> rules) {
  // A rule that moves something up a chain gains one node per sweep; this keeps the time linear.
  constexpr int kMaxSweeps = 16;
  graph.prune();
  for (int i = 0; i < kMaxSweeps && sweep(graph, rules);) ++i;
}

void rewrite_for_kernels(Graph& graph, const std::vector<Rule>& own) {
  recognise_cells(graph);
  // Scales go into the weights before those are rearranged.
  rewrite(graph, general_rules());
  rewrite(graph, joined(general_rules(), own));
  merge_recurrent_layers(graph);
}

std::vector<Rule> general_rules() {
  std::vector<Rule> rules;
  for (const auto family : {movement_rules(), arithmetic_rules()})
    rules.insert(rules.end(), family.begin(), family.end());
  return rules;
}

}  // namespace legato
