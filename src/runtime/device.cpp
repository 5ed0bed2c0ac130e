#include "runtime/device.hpp"

namespace legato {

std::map<std::string, std::string> objections(const Device& device, const Graph& graph) {
  std::map<std::string, std::string> found;
  for (Node* node : graph.nodes()) {
    if (const auto* loop = op_as<op::Loop>(node->op)) found.merge(objections(device, *loop->body));
    if (const auto* choice = op_as<op::If>(node->op))
      for (const Graph* branch : {choice->then_branch.get(), choice->else_branch.get()})
        found.merge(objections(device, *branch));
    if (op_as<op::Control>(node->op) || op_as<op::Input>(node->op) || node->output()->known != Value::at_run) continue;
    if (auto reason = device.objection_to(*node)) found.emplace(node->name, std::move(*reason));
  }
  return found;
}

}  // namespace legato
