// The block of sums in registers that products, convolutions and recurrent cells all build on.
#pragma once

#include <hwy/cache_control.h>

#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

/// Or the compiler would load it again for each use, and loads are what is scarce.
HWY_INLINE V held(V value) {
#if HWY_ARCH_X86
  asm("" : "+v"(value.raw));
#endif
  return value;
}

/// A product that is rounded on every target, where the compiler might join it with a sum.
HWY_INLINE V rounded_product(V a, V b) {
  V product = hn::Mul(a, b);
#if HWY_ARCH_ARM
  asm("" : "+w"(product.raw));
#endif
  return held(product);
}

/// Keeps a running pointer one, where the compiler would keep all its offsets on the stack.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// The next panel of weights, which the tiles of this one fetch between them.
struct Ahead {
  const char* next;
  Index step;

  HWY_INLINE void fetch() {
    __builtin_prefetch(next, 0, 2);
    next += step;
  }
};

/// Each sum takes its terms in order, whatever the tile's size, so results do not depend on how
/// rows are grouped.
template <int kRows, int kVectors>
struct Tile {
  V sums[kRows][kVectors];
  static constexpr Index kLine = 64 / sizeof(float);
  static constexpr Index kAhead = 48 * kLine;

  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) visit(sums[r][v], r, v);
    }
  }

  /// A single row waits for its weights. From the third-level cache they came a sixth sooner with this.
  template <bool kNarrow = false>
  HWY_INLINE static void fetch_for_one_row(const float* b, Index panel_stride) {
    if constexpr (kVectors * kLanes >= kLine) {
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; v += HWY_MAX((kNarrow ? 2 : 1) * kLine / kLanes, 1))
        hwy::Prefetch(b + position<kNarrow>(v, panel_stride) + kAhead);
    }
  }

  /// Adds a row of B, scaled by `a[row][offset]`.
  template <bool kNarrow = false>
  HWY_INLINE void multiply_add(const float* const* a, Index offset, const float* b, Index panel_stride) {
    V row[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) row[v] = load_weights<kNarrow>(b + position<kNarrow>(v, panel_stride));
    each([&](V& sum, int r, int v) LEGATO_INLINE { sum = hn::MulAdd(hn::Set(d, a[r][offset]), row[v], sum); });
  }

  /// Adds `depth` rows of B, scaled by the elements from `a[row][offset]` on.
  template <bool kNarrow = false>
  HWY_INLINE void multiply_add(const float* const* a, Index offset, Index a_stride, const float* b, Index b_stride,
                               Index panel_stride, Index depth) {
    for (; depth > 0; --depth, offset += a_stride, b += b_stride) {
      if constexpr (kRows == 1) fetch_for_one_row<kNarrow>(b, panel_stride);
      multiply_add<kNarrow>(a, offset, b, panel_stride);
    }
  }

  template <bool kNarrow>
  HWY_INLINE void multiply_add(const float* const* a, Index offset, Index a_stride, const float* b, Index b_stride,
                               Index depth, Ahead& ahead) {
    for (; depth > 0; --depth, offset += a_stride, b += b_stride) {
      ahead.fetch();
      multiply_add<kNarrow>(a, offset, b, 0);
    }
  }

  // Where the last vector is at most half full, as with 24 or 40 columns, each even row's also holds the next row's
  // sums.
  static constexpr int kLast = kVectors - 1;
  HWY_INLINE void pair_rows() {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; r += 2) sums[r][kLast] = hn::ConcatLowerLower(d, sums[r + 1][kLast], sums[r][kLast]);
  }
  HWY_INLINE void part_rows() {
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; r += 2) sums[r + 1][kLast] = hn::ConcatUpperUpper(d, sums[r][kLast], sums[r][kLast]);
  }
  HWY_INLINE void multiply_add_in_pairs(const float* const* a, Index offset, Index a_stride, const float* b,
                                        Index b_stride, Index depth) {
    for (; depth > 0; --depth, offset += a_stride, b += b_stride) {
      const V last = hn::LoadU(d, b + kLast * kLanes);
      const V twice = hn::ConcatLowerLower(d, last, last);
      each([&](V& sum, int r, int v) LEGATO_INLINE {
        const V own = hn::Set(d, a[r][offset]);
        if (v < kLast) sum = hn::MulAdd(own, hn::LoadU(d, b + v * kLanes), sum);
        else if (r % 2 == 1)
          sums[r - 1][v] =
              hn::MulAdd(hn::ConcatUpperLower(d, own, hn::Set(d, a[r - 1][offset])), twice, sums[r - 1][v]);
      });
    }
  }

  template <bool kNarrow = false>
  static constexpr Index position(int vector, Index panel_stride) {
    return vector / kPanelVectors * panel_stride + vector % kPanelVectors * (kNarrow ? kLanes / 2 : kLanes);
  }
};

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
