#include "rewrite/state_split.hpp"

#include <ranges>
#include <unordered_map>

#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

/// Each node's stage, by its first output's number.
std::vector<Stage::Kind> assign_stages(const Graph& graph) {
  std::vector<Stage::Kind> stages(graph.value_count(), Stage::before);
  std::vector<bool> shows_state(graph.value_count());
  const auto stage_of = [&](const Value* value) -> Stage::Kind& { return stages[value->node->output()->id]; };
  for (Node* node : graph.nodes()) {
    const auto* input = op_as<op::Input>(node->op);
    Stage::Kind& own = stage_of(node->output());
    if (input && input->is_state) own = Stage::core;
    shows_state[node->output()->id] = own == Stage::core;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      // What reads a cache stays with it, since handing that on would copy all of it at each step.
      if (shows_state[node->inputs[i]->id]) own = Stage::core;
      else if (stage_of(node->inputs[i]) != Stage::before && own == Stage::before) own = Stage::after;
      if (shows_state[node->inputs[i]->id] && moves(node->op, i)) shows_state[node->output()->id] = true;
    }
  }
  const auto hold_back = [&](const Value* value) { stage_of(value) = std::min(stage_of(value), Stage::core); };
  std::ranges::for_each(graph.next_states, hold_back);
  for (Node* node : std::views::reverse(graph.nodes()))
    if (stage_of(node->output()) == Stage::core) std::ranges::for_each(node->inputs, hold_back);
  return stages;
}

class Splitter {
 public:
  Splitter(const Graph& graph, int input_count)
      : kinds_(assign_stages(graph)), next_tensor_(input_count + static_cast<int>(graph.outputs.size())) {
    for (Node* node : graph.nodes()) {
      if (const auto* input = op_as<op::Input>(node->op); input && !input->is_state)
        tensors_[node->output()] = input->index;
      else if (node->output()->known == Value::at_run) copy(*node, kind_of(node->output()));
      else
        for (const Stage::Kind kind : {Stage::before, Stage::core, Stage::after}) copy(*node, kind);
    }
    for (int tensor = input_count; const Value* output : graph.outputs) give(output, tensor++);
    for (const Value* next : graph.next_states)
      stages[Stage::core].graph.next_states.push_back(seen_in(Stage::core, next));
    for (Stage& stage : stages) stage.graph.prune();
  }

  std::array<Stage, 3> stages;

 private:
  Stage::Kind kind_of(const Value* value) const { return kinds_[value->node->output()->id]; }

  void copy(const Node& node, Stage::Kind kind) {
    Values inputs;
    for (const Value* input : node.inputs) inputs.push_back(seen_in(kind, input));
    Node& made = stages.at(kind).graph.add(node.op, inputs, node.name);
    for (std::size_t i = 0; i < made.outputs.size(); ++i) copies_.at(kind)[&node.outputs[i]] = &made.outputs[i];
  }

  void give(const Value* value, int tensor) {
    Value* own = seen_in(kind_of(value), value);
    stages.at(kind_of(value)).graph.outputs.push_back(own);
    stages.at(kind_of(value)).outputs.push_back(tensor);
  }

  Value* seen_in(Stage::Kind kind, const Value* value) {
    if (const auto found = copies_.at(kind).find(value); found != copies_.at(kind).end()) return found->second;
    if (tensors_.try_emplace(value, next_tensor_).second) give(value, next_tensor_++);
    Stage& stage = stages.at(kind);
    const op::Input input{value->type, false, static_cast<int>(stage.inputs.size())};
    stage.inputs.push_back(tensors_[value]);
    return copies_.at(kind)[value] = stage.graph.add(input, {}, value->node->name).output();
  }

  std::vector<Stage::Kind> kinds_;
  int next_tensor_;
  std::unordered_map<const Value*, int> tensors_;
  std::array<std::unordered_map<const Value*, Value*>, 3> copies_;
};

}  // namespace

std::array<Stage, 3> split_at_states(Graph graph, int input_count) {
  // These may part what depends on a state from what does not.
  recognise_cells(graph);
  rewrite(graph, general_rules());
  return Splitter(graph, input_count).stages;
}

}  // namespace legato
