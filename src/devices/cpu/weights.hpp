#pragma once

#include <unordered_map>

#include "devices/cpu/kernels/params.hpp"
#include "graph/op.hpp"
#include "plan/memory.hpp"
#include "plan/view.hpp"

namespace legato::cpu {

/// Lays weights out in the order in which kernels read them, with slack at the end. Equal results
/// are kept once, which is how a program's variants share them.
class WeightStore {
 public:
  explicit WeightStore(const Kernels& kernels) : lanes_(kernels.lanes), panel_width_(kernels.panel_width) {}

  /// `matrices` shows the tensor as [matrices, taps, depth, columns].
  const float* pack_matrices(const Tensor& tensor, const View& matrices);
  /// Likewise for `CrossedParams`. Null if they are not finite, or have so many near zero that a result could be far
  /// smaller than the operands would suggest, and so drown in the error.
  const float* pack_crossed(const Tensor& tensor, const View& matrices);
  Index panel_width() const { return panel_width_; }
  /// The distance between packed matrices.
  Index packed_size(Index rows, Index columns, bool is_crossed) const {
    if (!is_crossed) return rows * round_up(columns, lanes_);
    const CrossedParams::Layout layout(rows, round_up(columns, lanes_));
    return layout.chunks * layout.chunk_size;
  }

  /// One value, or one for each column, as one for each column.
  const float* pack_columns(const Tensor& values, Index columns);

  /// How many directions of a recurrent layer can share a vector.
  Index side_by_side(Index directions, Index size) const;
  /// See `RecurrentParams::weights`.
  const float* pack_recurrent(const Tensor& weights, const Tensor& extras, Index gates, Index abreast);

 private:
  static AlignedBytes room_for(Index floats);
  const float* keep(AlignedBytes packed);

  Index lanes_, panel_width_;
  std::unordered_multimap<std::size_t, AlignedBytes> blocks_;
};

/// A matrix product's right operand [..., K, N] as [matrices, 1, K, N]. The view must be dense.
View as_matrices(const op::MatMul& product, const View& weights);
/// A convolution's weights [O, C / groups, taps...] as [groups, taps, C / groups, O / groups]; a
/// depthwise one's as a single group. The view must be dense.
View as_matrices(const op::Conv& conv, const View& weights);

inline bool is_depthwise(const op::Conv& conv, const PerAxis& weights) {
  return conv.groups > 1 && weights[0] == conv.groups && weights[1] == 1;
}

}  // namespace legato::cpu
