#include "rewrite/stretches.hpp"

#include <ranges>

#include "graph/subgraph.hpp"

namespace legato {
namespace {

bool is_computed(const Value* value) {
  return value->known == Value::at_run && !value->made_by<op::Input>() && !value->made_by<op::Control>();
}

class Cutter {
 public:
  Cutter(Graph& graph, const std::function<void(Graph&)>& prepare) : prepare_(prepare) {
    graph.prune();
    outer_.resize(graph.value_count());
    const std::span nodes(graph.nodes());
    std::size_t first = 0;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      Node& node = *nodes[i];
      if (op_as<op::Control>(node.op)) add_stretch(nodes.first(i), std::exchange(first, i), node.inputs);
      else if (!op_as<op::Input>(node.op)) continue;
      Op op = node.op;
      for (std::shared_ptr<Graph>* body : bodies_of(op))
        *body = std::make_shared<Graph>(cut_into_stretches(**body, prepare));
      Node& copy = cut.add(std::move(op), outside(node.inputs), node.name);
      for (std::size_t k = 0; k < copy.outputs.size(); ++k) outer_[node.outputs[k].id] = &copy.outputs[k];
    }
    add_stretch(nodes, first, joined(graph.outputs, graph.next_states));
    cut.outputs = outside(graph.outputs);
    cut.next_states = outside(graph.next_states);
    cut.prune();
  }

  Graph cut;

 private:
  Values outside(Values values) const {
    for (Value*& value : values) value = outer_[value->id];
    return values;
  }

  /// Takes the computing nodes from `first` on, and makes the `wanted` values that shapes alone decide.
  void add_stretch(std::span<Node* const> nodes, std::size_t first, const Values& wanted) {
    Values outputs;
    for (Value* value : wanted) {
      if (value->is_constant())
        outer_[value->id] = cut.add(op::Constant{value->tensor()}, {}, value->node->name).output();
      if (value->known == Value::at_bind && !contains(outputs, value)) outputs.push_back(value);
    }
    // Values of shapes alone are made again in each stretch that needs them, where they cost nothing.
    std::vector<int> uses(outer_.size());
    for (const Value* value : outputs) ++uses[value->id];
    std::vector<Node*> members;
    for (std::size_t i = nodes.size(); i-- > 0;) {
      Node* node = nodes[i];
      const auto is_used = [&](const Value& value) { return value.known == Value::at_bind && uses[value.id] > 0; };
      if (!(i >= first && is_computed(node->output())) && std::ranges::none_of(node->outputs, is_used)) continue;
      members.push_back(node);
      for (Value& value : node->outputs)
        if (value.known == Value::at_run && uses[value.id] < value.users) outputs.push_back(&value);
      for (const Value* input : node->inputs) ++uses[input->id];
    }
    if (outputs.empty()) return;

    Values arguments;
    Subgraph part(arguments);
    Values copies(outer_.size());
    for (const Node* node : std::views::reverse(members)) {
      Values inputs;
      for (Value* input : node->inputs) inputs.push_back(copies[input->id] ? copies[input->id] : part.capture(input));
      Node& copy = part.graph->add(node->op, inputs, node->name);
      for (std::size_t i = 0; i < copy.outputs.size(); ++i) copies[node->outputs[i].id] = &copy.outputs[i];
    }
    for (const Value* output : outputs) part.graph->outputs.push_back(copies[output->id]);
    prepare_(*part.graph);
    part.graph->prune();
    Node& stretch = cut.add(op::Stretch{{types_of(outputs)}, part.graph}, outside(arguments), members.front()->name);
    for (std::size_t i = 0; i < outputs.size(); ++i) outer_[outputs[i]->id] = &stretch.outputs[i];
  }

  const std::function<void(Graph&)>& prepare_;
  Values outer_;  // What stands for each value in the new graph.
};

}  // namespace

Graph cut_into_stretches(Graph& graph, const std::function<void(Graph&)>& prepare) {
  return std::move(Cutter(graph, prepare).cut);
}

}  // namespace legato
