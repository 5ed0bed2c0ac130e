#pragma once

#include <legato/legato.hpp>

#include "fixed/scales.hpp"

namespace legato::fixed {

struct Conversion {
  const Graph& graph;
  const std::vector<Layer>& layers;
  const std::vector<Scale>& scales;
  std::span<const Port> states;  ///< With their scales.
  const FixedOptions& options;
  const std::map<std::string, std::string>& layer_precisions;  ///< "int8" narrows a layer's weights.
};

/// The graph in integers. It takes and gives what the graph of reals does, but its states are of int16.
Graph convert(const Conversion& given);

}  // namespace legato::fixed
