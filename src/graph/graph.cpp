#include "graph/graph.hpp"

#include <unordered_map>

namespace legato {

Tensor compute(Value& value, const std::function<std::optional<Tensor>(Value&)>& given,
               const std::function<Op(const Op&)>& without_symbols) {
  std::unordered_map<const Value*, Tensor> computed;
  const auto is_missing = [&](Value* wanted) {
    if (computed.contains(wanted)) return false;
    const auto tensor = given(*wanted);
    if (tensor) computed[wanted] = *tensor;
    return !tensor;
  };
  for (Values pending(is_missing(&value) ? 1 : 0, &value); !pending.empty();) {
    Node& next = *pending.back()->node;
    if (const auto missing = std::ranges::find_if(next.inputs, is_missing); missing != next.inputs.end()) {
      pending.push_back(*missing);
      continue;
    }
    pending.pop_back();
    std::vector<Tensor> inputs;
    for (const Value* input : next.inputs) inputs.push_back(computed.at(input));
    const auto results = within([&] { return next.name; }, [&] { return evaluate(without_symbols(next.op), inputs); });
    for (std::size_t i = 0; i < results.size(); ++i) computed[&next.outputs[i]] = results[i];
  }
  return computed.at(&value);
}

Tensor Value::evaluate() {
  require(is_constant(), "'{}' is not known at compile time", node->name);
  return compute(*this, [](const Value& value) { return value.tensor_; }, [](const Op& op) { return op; });
}

// Only what was asked for is kept; the steps on the way to it are dropped.
const Tensor& Value::tensor() { return tensor_ ? *tensor_ : tensor_.emplace(evaluate()); }

std::vector<Type> types_of(const Values& values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value* value : values) types.push_back(value->type);
  return types;
}

Node& Graph::add(Op op, Values inputs, std::string name) {
  constexpr std::size_t kMaxNodes = 1 << 21;
  require(owned_.size() < kMaxNodes, "the graph has more than {} nodes", kMaxNodes);
  auto node = std::make_unique<Node>(Node{std::move(op), std::move(name), std::move(inputs), {}});
  for (Type& type : infer(node->op, legato::types_of(node->inputs))) {
    Value& value = node->outputs.emplace_back();
    value.node = node.get();
    value.type = std::move(type);
  }
  keep(*node);
  return *owned_.emplace_back(std::move(node));
}

void Graph::keep(Node& node) {
  auto known = has_symbols(node.op) ? Value::at_bind : Value::at_compile;
  if (op_as<op::Input>(node.op) || op_as<op::Random>(node.op) || op_as<op::Control>(node.op)) known = Value::at_run;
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
    const auto* control = op_as<op::Control>(node->op);
    if (control && !control->defines.empty()) return false;  // Later shapes may rest on its symbols.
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

void Graph::replace_constant(Node& node, std::size_t input, op::Stored other) {
  Value*& value = node.inputs.at(input);
  value->tensor_.reset();
  value = add(std::move(other), {}, value->node->name).output();
  std::rotate(order_.begin(), order_.end() - 1, order_.end());
}

Tensor Graph::take_constant(Node& node, std::size_t input) {
  Tensor elements = node.inputs.at(input)->evaluate();
  replace_constant(node, input, {type_of(elements), nullptr});
  return elements;
}

Graph Graph::copy() const {
  Graph result;
  Values copies;
  const auto copied = [&](Values values) {
    for (Value*& value : values) value = copies[value->id];
    return values;
  };
  for (const Node* node : order_) {
    Op op = node->op;
    for (std::shared_ptr<Graph>* body : bodies_of(op)) *body = std::make_shared<Graph>((*body)->copy());
    for (Value& output : result.add(std::move(op), copied(node->inputs), node->name).outputs) copies.push_back(&output);
  }
  result.outputs = copied(outputs);
  result.next_states = copied(next_states);
  result.prune();
  return result;
}

void Graph::compute_constants() {
  std::unordered_map<const Value*, Value*> plain;
  const auto is_taken = [](const Node& node) {
    return op_as<op::Stored>(node.op) && !op_as<op::Stored>(node.op)->read;
  };
  const auto compute = [&](Value*& value) {
    if (!value->is_constant() || is_taken(*value->node)) return;
    Value*& constant = plain[value];
    if (constant == nullptr) constant = add(op::Constant{value->tensor()}, {}, value->node->name).output();
    value = constant;
  };
  for (Node* node : take_nodes()) {
    if (node->output()->is_constant() && !is_taken(*node)) continue;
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
             nodes_.push_back({node, with_dims(node->op, [&](const Dim& dim) { return dim.evaluate(symbols); })});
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
