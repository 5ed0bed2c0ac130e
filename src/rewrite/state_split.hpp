// Parts a step's graph at its states, so that many steps can share the work that need not wait for them.
#pragma once

#include <array>

#include "graph/graph.hpp"

namespace legato {

struct Stage {
  enum Kind : std::uint8_t {
    before,  ///< Depends on no state.
    core,    ///< Reads or makes the states.
    after,   ///< Only the outputs depend on it.
  };
  Graph graph;
  /// The tensors that it takes and gives. Those of the whole come first, inputs and then outputs,
  /// followed by those that pass between stages.
  std::vector<int> inputs, outputs;
};

std::array<Stage, 3> split_at_states(Graph graph, int input_count);

}  // namespace legato
