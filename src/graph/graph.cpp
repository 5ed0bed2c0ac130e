#include "graph/graph.hpp"

#include <unordered_map>
#include <unordered_set>

namespace legato {

const Tensor& Value::tensor() {
  if (tensor_) return *tensor_;
  require(is_constant(), "'{}' is not known at compile time", node->name);

  // Only what was asked for is kept; the steps on the way to it are dropped at the end.
  std::unordered_map<const Value*, Tensor> computed;
  const auto is_missing = [&](const Value* value) { return !value->tensor_ && !computed.contains(value); };
  for (Values pending{this}; !pending.empty();) {
    Node& next = *pending.back()->node;
    if (const auto missing = std::ranges::find_if(next.inputs, is_missing); missing != next.inputs.end()) {
      pending.push_back(*missing);
      continue;
    }
    pending.pop_back();
    std::vector<Tensor> inputs;
    for (const Value* input : next.inputs) inputs.push_back(input->tensor_ ? *input->tensor_ : computed.at(input));
    const auto results = within([&] { return next.name; }, [&] { return evaluate(next.op, inputs); });
    for (std::size_t i = 0; i < results.size(); ++i) computed[&next.outputs[i]] = results[i];
  }
  return tensor_.emplace(computed.at(this));
}

std::vector<Type> Node::input_types() const {
  std::vector<Type> types;
  types.reserve(inputs.size());
  for (const Value* input : inputs) types.push_back(input->type);
  return types;
}

Node& Graph::add(Op op, Values inputs, std::string name) {
  auto node = std::make_unique<Node>(Node{std::move(op), std::move(name), std::move(inputs), {}});
  for (Type& type : infer(node->op, node->input_types())) {
    Value& value = node->outputs.emplace_back();
    value.node = node.get();
    value.type = std::move(type);
  }
  keep(*node);
  return *owned_.emplace_back(std::move(node));
}

void Graph::keep(Node& node) {
  auto known = has_symbols(node.op) ? Value::at_bind : Value::at_compile;
  if (std::holds_alternative<op::Input>(node.op)) known = Value::at_run;
  for (const Value* input : node.inputs) known = std::max(known, input->known);
  for (Value& output : node.outputs) output.known = known;
  order_.push_back(&node);
}

void Graph::prune() {
  for (const auto& node : owned_)
    for (Value& output : node->outputs) output.users = 0;
  for (const Values* results : {&outputs, &next_states})
    for (Value* result : *results) ++result->users;

  const auto is_dead = [](const auto& node) {
    return std::ranges::all_of(node->outputs, [](const Value& output) { return output.users == 0; });
  };
  for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
    if (is_dead(*node)) continue;
    for (Value* input : (*node)->inputs) ++input->users;
  }
  std::erase_if(order_, is_dead);
  std::erase_if(owned_, is_dead);

  value_count_ = 0;
  for (Node* node : order_)
    for (Value& output : node->outputs) output.id = value_count_++;
}

void Graph::compute_constants() {
  std::unordered_map<const Value*, Value*> plain;
  const auto compute = [&](Value*& value) {
    if (!value->is_constant()) return;
    Value*& constant = plain[value];
    if (constant == nullptr) constant = add(op::Constant{value->tensor()}, {}, value->node->name).output();
    value = constant;
  };
  for (Node* node : take_nodes()) {
    if (node->output()->is_constant()) continue;
    std::ranges::for_each(node->inputs, compute);
    keep(*node);
  }
  std::ranges::for_each(outputs, compute);
  std::ranges::for_each(next_states, compute);
  prune();
}

BoundGraph::BoundGraph(const Graph& graph, Symbols& symbols) {
  nodes_.reserve(graph.nodes().size());
  types_.reserve(graph.value_count());
  for (const Node* node : graph.nodes()) {
    within([&] { return node->name; },
           [&] {
             nodes_.push_back({node, with_symbols_bound(node->op, symbols)});
             std::ranges::move(infer(nodes_.back().op, types_of(node->inputs)), std::back_inserter(types_));
           });
  }
}

std::vector<Type> BoundGraph::types_of(const Values& values) const {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value* value : values) types.push_back(type_of(value));
  return types;
}

}  // namespace legato
