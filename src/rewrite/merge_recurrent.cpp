#include <unordered_map>

#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

using op::Recurrent;

/// One such layer leaves most lanes empty, or most of the processor waiting for its last step.
bool is_small(const Node& node) {
  constexpr Index kLargest = 16;
  const auto* layer = op_as<Recurrent>(node.op);
  if (!layer || layer->has_lengths || !node.inputs[Recurrent::weights]->is_constant()) return false;
  const Value& y = node.outputs.front();
  return y.dim(-1).value() <= (y.dim(-3) == 1 ? kLargest / 2 : kLargest);
}

bool are_alike(const Node& a, const Node& b) {
  const Recurrent& first = *op_as<Recurrent>(a.op);
  const Recurrent& second = *op_as<Recurrent>(b.op);
  const auto settings = [](const Recurrent& layer) {
    return std::tuple(layer.cell, layer.reset_after_product, layer.coupled_gates, layer.clip);
  };
  return settings(first) == settings(second) && types_of(a.inputs) == types_of(b.inputs) &&
         first.directions.front().acts_like(second.directions.front());
}

void merge(Rebuild& b, const std::vector<Node*>& layers) {
  Recurrent merged = *op_as<Recurrent>(layers.front()->op);
  const Index each = std::ssize(std::exchange(merged.directions, {}));
  std::vector<Values> parts(layers.front()->inputs.size());
  for (const Node* layer : layers) {
    merged.directions = joined(merged.directions, op_as<Recurrent>(layer->op)->directions);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(layer->inputs[i]);
  }
  b.name = layers.front()->name;
  Values inputs;
  for (const Values& input : parts) inputs.push_back(b.concat(input, Recurrent::is_parameter(inputs.size()) ? 0 : -2));
  Node& made = b.node(merged, inputs);
  for (Index k = 0; k < std::ssize(layers); ++k)
    for (std::size_t i = 0; i < made.outputs.size(); ++i)
      b.replace(&layers[k]->outputs[i], b.slice(&made.outputs[i], -2, k * each, each));
}

}  // namespace

void merge_recurrent_layers(Graph& graph) {
  constexpr std::size_t kMostLayers = 8;
  graph.prune();
  // Layers with as many others behind them cannot depend on each other. They get an odd level, between those of their
  // inputs and users.
  std::unordered_map<const Node*, int> levels;
  std::map<int, std::vector<std::vector<Node*>>> families;
  std::unordered_map<const Node*, std::size_t> family_of;
  bool has_siblings = false;
  for (Node* node : graph.nodes()) {
    int level = 0;
    for (const Value* input : node->inputs) level = std::max(level, (levels[input->node] + 1) / 2 * 2);
    levels[node] = level + (is_small(*node) ? 1 : 0);
    if (!is_small(*node)) continue;
    auto& own = families[level + 1];
    const auto family = std::ranges::find_if(
        own, [&](const auto& layers) { return layers.size() < kMostLayers && are_alike(*layers.front(), *node); });
    family_of[node] = family - own.begin();
    has_siblings = has_siblings || family != own.end();
    (family == own.end() ? own.emplace_back() : *family).push_back(node);
  }
  if (!has_siblings) return;

  std::vector<Node*> nodes = graph.take_nodes();
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return levels[node]; });
  Rebuild b(graph);
  b.run(nodes, [&](Node& node) {
    if (!family_of.contains(&node)) return;
    const std::vector<Node*>& family = families[levels[&node]][family_of[&node]];
    if (family.size() > 1 && family.back() == &node) merge(b, family);
  });
}

}  // namespace legato
