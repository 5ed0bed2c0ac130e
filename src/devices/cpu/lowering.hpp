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
  Arithmetic arithmetic = Arithmetic::plain;
  bool is_narrow = false;  ///< They are f16.
  std::optional<WinogradForm> winograd{};
  Index abreast = 1;  ///< The directions of a recurrent layer that share a vector.
  // What a product does to its sums before it stores them.
  const float* bias = nullptr;
  const Value* addend = nullptr;
  const float* slope = nullptr;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  Rescale rescale{};              ///< Of whole sums, after the bias.
  Tensor scale{};                 ///< That one's, as the graph has it.
  const Value* result = nullptr;  ///< The value that it then stores.

  /// Whether its kernel first copies each row of A, which must then be contiguous under each tap.
  bool takes_chunks() const { return arithmetic != Arithmetic::plain; }
  Index weight_size() const { return is_narrow ? 2 : bytes_of_weight(arithmetic); }
};

struct Lowering {
  /// Takes the weights out of a pruned graph, and computes its other constants.
  Lowering(Graph& graph, const Machine& cpu, WeightStore& store);

  Index packed_size(const Prepared& layer, Index rows, Index columns) const {
    return store.packed_size(rows, columns, layer.arithmetic, layer.is_narrow);
  }

  const Machine& machine;
  const WeightStore& store;
  Index weight_bytes = 0;
  bool is_saved_whole = true;  ///< Whether a compiled file would have all packed weights.
  std::unordered_map<const Node*, Prepared> prepared;
  Epilogues epilogues;

 private:
  void pack_weights(Graph& graph, WeightStore& weights);
  /// Takes over what makes levels of whole sums, or as much of it as there is.
  void take_rescale(const Value* product, Prepared& ready, WeightStore& weights);
  /// Takes on how a compiled file has them packed, and returns the floats that this needs.
  Index take_form(const Node& node, const Extents& form, Prepared& ready) const;
};

}  // namespace legato::cpu
