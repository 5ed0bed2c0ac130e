#include "runtime/device.hpp"

namespace legato {

std::map<std::string, std::string> objections(const Device& device, const Graph& graph) {
  std::map<std::string, std::string> found;
  for (Node* node : graph.nodes()) {
    for (const auto* body : bodies_of(node->op)) found.merge(objections(device, **body));
    if (op_as<op::Control>(node->op) || op_as<op::Input>(node->op) || node->output()->known != Value::at_run) continue;
    if (auto reason = device.objection_to(*node)) found.emplace(node->name, std::move(*reason));
  }
  return found;
}

}  // namespace legato
