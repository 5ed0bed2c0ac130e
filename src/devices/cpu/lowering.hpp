// What the CPU decides about a graph once, whatever the shapes.
#pragma once

#include <unordered_set>

#include "devices/cpu/weights.hpp"
#include "graph/graph.hpp"

namespace legato::cpu {

/// A product or recurrent layer, ready for its kernel.
struct Prepared {
  const float* weights = nullptr;  ///< Packed, if they are constant.
  bool skips_zeros = false;
  Index abreast = 1;  ///< The directions of a recurrent layer that share a vector.
  // What a product does to its sums before it stores them.
  const float* bias = nullptr;
  const float* slope = nullptr;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  const Value* result = nullptr;  ///< The value that it then stores.
};

struct Lowering {
  /// Takes a pruned graph whose constants are computed.
  Lowering(const Graph& graph, WeightStore& store);

  const WeightStore& store;
  Index weight_bytes = 0;
  std::unordered_map<const Node*, Prepared> prepared;
  /// The nodes that a product does in passing.
  std::unordered_set<const Node*> absorbed;
};

}  // namespace legato::cpu
