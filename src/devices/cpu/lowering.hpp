// What the CPU decides about a graph once, whatever the shapes.
#pragma once

#include "devices/cpu/weights.hpp"
#include "devices/cpu/winograd.hpp"
#include "plan/epilogues.hpp"

namespace legato::cpu {

/// A product or recurrent layer, ready for its kernel.
struct Prepared {
  const float* weights = nullptr;  ///< Packed, if they are constant.
  bool skips_zeros = false;
  bool is_crossed = false;
  std::optional<WinogradForm> winograd{};
  Index abreast = 1;  ///< The directions of a recurrent layer that share a vector.
  // What a product does to its sums before it stores them.
  const float* bias = nullptr;
  const Value* addend = nullptr;
  const float* slope = nullptr;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  const Value* result = nullptr;  ///< The value that it then stores.
};

struct Lowering {
  /// Takes the weights out of a pruned graph, and computes its other constants.
  Lowering(Graph& graph, const Machine& cpu, WeightStore& store);

  const Machine& machine;
  const WeightStore& store;
  Index weight_bytes = 0;
  std::unordered_map<const Node*, Prepared> prepared;
  Epilogues epilogues;

 private:
  void pack_weights(Graph& graph, WeightStore& weights);
};

}  // namespace legato::cpu
