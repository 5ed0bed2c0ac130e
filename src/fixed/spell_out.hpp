#pragma once

#include "graph/graph.hpp"

namespace legato::fixed {

/// Rewrites a graph of reals so that it needs fewer kinds of layer, and unrolls its recurrent ones.
void spell_out(Graph& graph);

}  // namespace legato::fixed
