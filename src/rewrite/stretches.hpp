#pragma once

#include "graph/graph.hpp"

namespace legato {

/// Leaves a graph with only inputs, constants and control operators, in its bodies too. The work between two of those
/// becomes an `op::Stretch`, whose graph `prepare` may rewrite.
Graph cut_into_stretches(Graph& graph, const std::function<void(Graph&)>& prepare);

}  // namespace legato
