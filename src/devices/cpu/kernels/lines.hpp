// Combining the elements of contiguous lines, a vector's worth of lines at a time.
#pragma once

#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

struct Sum {
  static constexpr float kNeutral = 0;
  HWY_INLINE static V combine(V a, V b) { return hn::Add(a, b); }
};

template <bool kIsMax>
struct Extreme {
  static constexpr float kNeutral = kIsMax ? -kInfinity : kInfinity;
  HWY_INLINE static V combine(V a, V b) { return kIsMax ? max_or_nan(a, b) : min_or_nan(a, b); }
};

/// Combines `term(position, lanes)` over a line, lane by lane. Long lines go in stretches, which shortens the
/// chains of dependent sums and keeps their rounding errors small.
template <class Op, class Term>
HWY_INLINE V combine_line(Index length, const Term& term) {
  constexpr Index kStretch = 16 * kLanes;
  const V neutral = hn::Set(d, Op::kNeutral);
  const auto stretch = [&](Index start) LEGATO_INLINE {
    V partial = neutral;
    for_each_vector(HWY_MIN(kStretch, length - start), [&](Index i, auto lanes) LEGATO_INLINE {
      partial = Op::combine(partial, lanes.keep_or(neutral, term(start + i, lanes)));
    });
    return partial;
  };
  V total = stretch(0);
  for (Index start = kStretch; start < length; start += kStretch) total = Op::combine(total, stretch(start));
  return total;
}

/// One number for each of up to a vector's worth of lines.
struct PerLine {
  HWY_ALIGN float values[kLanes];

  HWY_INLINE explicit PerLine(V all) { hn::Store(all, d, values); }
  HWY_INLINE V operator[](Index line) const { return hn::Set(d, values[line]); }
};

/// Each of `kLines` lines is left with an equal share of the lanes. Only the first `count` exist.
template <class Op, Index kLines>
HWY_INLINE V fold(const V* lines, Index count) {
  if constexpr (kLines == 1) {
    return *lines;
  } else {
    const V low = fold<Op, kLines / 2>(lines, count);
    const V high = count > kLines / 2 ? fold<Op, kLines / 2>(lines + kLines / 2, count - kLines / 2) : low;
    return Op::combine(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
}

/// Lane r of the result combines `term(r, position, lanes)` over line r. Folding lines together in
/// pairs takes three operations for each, where folding one alone takes eight that wait for each other.
template <class Op, class Term>
HWY_INLINE V combine_lines(Index count, Index length, const Term& term) {
  V lines[kLanes];
  lines[0] = hn::Zero(d);
  if (length <= kLanes) {
    const Part lanes{length};
    for (Index r = 0; r < count; ++r) lines[r] = lanes.keep_or(hn::Set(d, Op::kNeutral), term(r, 0, lanes));
  } else {
    for (Index r = 0; r < count; ++r)
      lines[r] = combine_line<Op>(length, [&](Index i, auto lanes) LEGATO_INLINE { return term(r, i, lanes); });
  }
  return fold<Op, kLanes>(lines, count);
}

/// Calls `visit(from, to, count)` for groups of lines that stay in the first-level cache.
template <class Visit>
HWY_INLINE void in_groups(const Memory& memory, const float* from, float* to, std::span<const Loop<2>> outer,
                          Loop<2> rows, Index length, const Visit& visit) {
  constexpr Index kGroupElements = 2048;
  const Index group = HWY_MIN(kLanes, kGroupElements / length + 1);
  for_each_share(memory, outer, rows.count, [&](const Odometer<2>& at, Range own) LEGATO_INLINE {
    for (Index first = own.begin; first < own.end; first += group) {
      visit(Rows<const float>{from + at[0] + first * rows.stride[0], rows.stride[0]},
            Rows<float>{to + at[1] + first * rows.stride[1], rows.stride[1]}, HWY_MIN(group, own.end - first));
    }
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
