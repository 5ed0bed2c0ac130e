// The block of sums in registers that products, convolutions and recurrent cells all build on.
#pragma once

#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

/// Each sum takes its terms in order, whatever the tile's size, so results do not depend on how
/// rows are grouped.
template <int kRows, int kVectors>
struct Tile {
  V sums[kRows][kVectors];

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) visit(sums[r][v], r, v);
    }
  }

  /// Adds a row of B, scaled by `a[row][offset]`.
  HWY_INLINE void multiply_add(const float* const* a, Index offset, const float* b, Index panel_stride) {
    V row[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) row[v] = hn::LoadU(d, b + position(v, panel_stride));
    each([&](V& sum, int r, int v) LEGATO_INLINE { sum = hn::MulAdd(hn::Set(d, a[r][offset]), row[v], sum); });
  }

  /// Adds `depth` rows of B, scaled by the elements from `a[row][offset]` on.
  HWY_INLINE void multiply_add(const float* const* a, Index offset, Index a_stride, const float* b, Index b_stride,
                               Index panel_stride, Index depth) {
    for (; depth > 0; --depth, offset += a_stride, b += b_stride) multiply_add(a, offset, b, panel_stride);
  }

  static constexpr Index position(int vector, Index panel_stride) {
    return vector / kPanelVectors * panel_stride + vector % kPanelVectors * kLanes;
  }
};

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
