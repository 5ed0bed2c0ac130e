#pragma once

#include "graph/graph.hpp"

namespace legato {

/// Makes the weights of layers and the tables of gathers widened f16, unless they are few or out of its range.
void round_weights_to_halves(Graph& graph);

}  // namespace legato
