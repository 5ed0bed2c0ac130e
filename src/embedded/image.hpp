// A fixed-point graph as the steps and constants of legato_runtime.h.
#pragma once

#include "embedded/legato_runtime.h"
#include "graph/graph.hpp"
#include "plan/state_layout.hpp"

namespace legato::embedded {

struct Image {
  /// The inputs follow these, and then the outputs.
  enum Region : std::uint8_t { words, halves, bytes, scratch, state, first_input };

  std::vector<legato_step> steps;
  std::vector<legato_loop> loops;
  std::array<std::vector<std::int32_t>, 3> constants;  ///< By region.
  std::vector<Extents> outputs;
  std::shared_ptr<const StateLayout> states;
  Index scratch_bytes = 0;
};

/// The conversions from and to reals are left to the image's caller.
Image bind_image(Graph graph, Symbols& symbols, int inputs, Types states);

}  // namespace legato::embedded
