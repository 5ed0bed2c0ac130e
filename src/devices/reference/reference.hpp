#pragma once

#include "runtime/device.hpp"

namespace legato::reference {

/// Evaluates the graph as it was imported, node by node, with no rewrite rule applied.
std::unique_ptr<Device> open();

}  // namespace legato::reference
