#include "plan/stream_axis.hpp"

#include "graph/builder.hpp"

namespace legato {
namespace {

bool shares_parameters(const Node* node) {
  for (std::size_t i = 0; i < node->inputs.size(); ++i)
    if (is_parameter(node->op, i) && node->inputs[i]->known == Value::at_run) return false;
  return true;
}

}  // namespace

bool add_stream_axis(Graph& graph, const Dim& streams) {
  graph.prune();
  const bool can_share = std::ranges::all_of(graph.nodes(), shares_parameters);
  const Dim count = can_share ? streams : 1;

  Builder b(graph);
  Values per_stream(graph.value_count());
  const auto lifted = [&](Value* value, bool broadcasts) {
    if (value->known == Value::at_run) return per_stream[value->id];
    return broadcasts ? b.insert_axis(value, 0) : b.broadcast(value, joined({count}, value->shape()));
  };

  for (Node* node : graph.take_nodes()) {
    if (node->output()->known != Value::at_run) {
      graph.keep(*node);
      continue;
    }
    b.name = node->name;
    const bool broadcasts =
        op_as<op::Pointwise>(node->op) || op_as<op::MatMul>(node->op) || op_as<op::FixedSum>(node->op);
    Values inputs = node->inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!is_parameter(node->op, i)) inputs[i] = lifted(inputs[i], broadcasts);
      else if (inputs[i]->known == Value::at_run) inputs[i] = b.remove_axis(per_stream[inputs[i]->id], 0);
    }
    Node& made = b.node(with_stream_axis(node->op, count), inputs);
    for (std::size_t i = 0; i < made.outputs.size(); ++i) per_stream[node->outputs[i].id] = &made.outputs[i];
  }
  for (Values* results : {&graph.outputs, &graph.next_states})
    for (Value*& result : *results) result = lifted(result, false);
  graph.prune();
  return can_share;
}

std::vector<Type> types_for_one_stream(const BoundGraph& bound, const Values& values) {
  std::vector<Type> types = bound.types_of(values);
  for (Type& type : types) type.shape.erase(type.shape.begin());
  return types;
}

}  // namespace legato
