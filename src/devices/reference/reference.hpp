#pragma once

#include "runtime/device.hpp"

namespace legato::reference {

/// Evaluates the graph as it was imported, node by node, with no rewrite rule applied.
DeviceKind kind();

/// Runs a graph node by node on dense tensors, with `evaluate` or a stand-in for it.
using Evaluate = std::vector<Tensor> (*)(const Op& op, Tensors inputs);
std::unique_ptr<Executable> interpret(Graph graph, Evaluate evaluate);

}  // namespace legato::reference
