// Reductions, softmax and normalisation.
#include <cmath>

#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

struct Sum {
  static constexpr float kNeutral = 0;
  HWY_INLINE static V combine(V a, V b) { return hn::Add(a, b); }
  HWY_INLINE static float across(V lanes) { return hn::ReduceSum(d, lanes); }
};

template <bool kIsMax>
struct Extreme {
  static constexpr float kNeutral = kIsMax ? -kInfinity : kInfinity;
  HWY_INLINE static V combine(V a, V b) { return kIsMax ? max_or_nan(a, b) : min_or_nan(a, b); }
  HWY_INLINE static float across(V lanes) {
    if (!hn::AllFalse(d, hn::IsNaN(lanes))) return std::numeric_limits<float>::quiet_NaN();
    return kIsMax ? hn::ReduceMax(d, lanes) : hn::ReduceMin(d, lanes);
  }
};

/// Combines `term(position, lanes)` over a line. Long lines go in stretches, which shortens the
/// chains of dependent sums and keeps their rounding errors small.
template <class Op, class Term>
HWY_INLINE float combine_line(Index length, const Term& term) {
  constexpr Index kStretch = 16 * kLanes;
  const V neutral = hn::Set(d, Op::kNeutral);
  V total = neutral;
  for (Index start = 0; start < length; start += kStretch) {
    V partial = neutral;
    for_each_vector(HWY_MIN(kStretch, length - start), [&](Index i, auto lanes) LEGATO_INLINE {
      partial = Op::combine(partial, lanes.keep_or(neutral, term(start + i, lanes)));
    });
    total = Op::combine(total, partial);
  }
  return Op::across(total);
}

template <class Op>
HWY_INLINE float combine_line(const float* line, Index length) {
  return combine_line<Op>(length, [&](Index i, auto lanes) LEGATO_INLINE { return lanes.load(line + i); });
}

template <class Op>
HWY_INLINE void combine_rows(const ReduceParams& p, const float* from, float* to) {
  constexpr Index kStretch = 64;
  const Index stride = p.stride;
  for (Index start = 0; start < p.length; start += kStretch) {
    const Index end = HWY_MIN(p.length, start + kStretch);
    for_each_vector(p.columns, [&](Index c, auto lanes) LEGATO_INLINE {
      V partial = hn::Set(d, Op::kNeutral);
      for (Index i = start; i < end; ++i) partial = Op::combine(partial, lanes.load(from + i * stride + c));
      lanes.store(start == 0 ? partial : Op::combine(lanes.load(to + c), partial), to + c);
    });
  }
}

template <class Op>
void reduce(const ReduceParams& p, const Memory& memory) {
  for_each_position(memory[p.outer], [&](const Odometer<2>& at) LEGATO_INLINE {
    const float* from = memory.at(p.from) + at[0];
    float* to = memory.at(p.to) + at[1];
    const Loop<2> rows = p.rows;
    for (Index r = 0; r < rows.count; ++r, from += rows.stride[0], to += rows.stride[1]) {
      if (p.columns == 1) *to = combine_line<Op>(from, p.length);
      else combine_rows<Op>(p, from, to);
    }
  });
}

/// What one pass over a line leaves for the next.
struct Statistics {
  float shift, scale;
};

/// Takes each of `passes(from, to, statistics)` through a group of lines before the next starts, so
/// that short lines overlap instead of waiting for their own results.
template <class... Passes>
HWY_INLINE void in_passes(const LineParams& p, const Memory& memory, const Passes&... passes) {
  constexpr Index kMaxLines = 32;
  constexpr Index kGroupElements = 2048;
  const Index group = HWY_MIN(kMaxLines, kGroupElements / p.length + 1);
  const Loop<2> rows = p.rows;
  Statistics statistics[kMaxLines];
  for_each_position(memory[p.outer], [&](const Odometer<2>& at) LEGATO_INLINE {
    for (Index first = 0; first < rows.count; first += group) {
      const float* from = memory.at(p.from) + at[0] + first * rows.stride[0];
      float* to = memory.at(p.to) + at[1] + first * rows.stride[1];
      const Index count = HWY_MIN(group, rows.count - first);
      const auto apply = [&](const auto& pass) LEGATO_INLINE {
        for (Index r = 0; r < count; ++r) pass(from + r * rows.stride[0], to + r * rows.stride[1], statistics[r]);
      };
      (apply(passes), ...);
    }
  });
}

template <class Change>
HWY_INLINE void change_line(const float* from, float* to, Index length, const Change& change) {
  for_each_vector(length,
                  [&](Index i, auto lanes) LEGATO_INLINE { lanes.store(change(lanes.load(from + i)), to + i); });
}

}  // namespace

void run(const ReduceParams& p, const Memory& memory) {
  constexpr std::array kByKind{reduce<Sum>, reduce<Extreme<false>>, reduce<Extreme<true>>};
  kByKind[p.kind](p, memory);
}

void run(const SoftmaxParams& p, const Memory& memory) {
  const Index length = p.lines.length;
  const auto find_peak = [&](const float* from, float*, Statistics& s)
                             LEGATO_INLINE { s.shift = combine_line<Extreme<true>>(from, length); };
  const auto exponentiate = [&](const float* from, float* to, Statistics& s) LEGATO_INLINE {
    const V peak = hn::Set(d, s.shift);
    s.scale = combine_line<Sum>(length, [&](Index i, auto lanes) LEGATO_INLINE {
      const V weight = math::exp(hn::Sub(lanes.load(from + i), peak));
      lanes.store(weight, to + i);
      return weight;
    });
  };
  const auto divide = [&](const float* from, float* to, Statistics& s) LEGATO_INLINE {
    if (p.log) {
      const V peak = hn::Set(d, s.shift);
      // A lone peak's own 1 would drown the others' sum, on which its logarithm rests.
      const float others = combine_line<Sum>(length, [&](Index i, auto lanes) LEGATO_INLINE {
        return hn::IfThenZeroElse(hn::Eq(lanes.load(from + i), peak), lanes.load(to + i));
      });
      const V total = hn::Set(d, s.scale < 2 ? std::log1p(others) : std::log(s.scale));
      change_line(from, to, length, [&](V x) LEGATO_INLINE { return hn::Sub(hn::Sub(x, peak), total); });
    } else {
      const V scale = hn::Set(d, 1 / s.scale);
      change_line(to, to, length, [&](V x) LEGATO_INLINE { return hn::Mul(x, scale); });
    }
  };
  in_passes(p.lines, memory, find_peak, exponentiate, divide);
}

void run(const NormalizeParams& p, const Memory& memory) {
  const Index length = p.lines.length;
  const auto count = static_cast<float>(length);
  const auto find_mean = [&](const float* from, float*, Statistics& s)
                             LEGATO_INLINE { s.shift = p.centered ? combine_line<Sum>(from, length) / count : 0; };
  const auto find_variance = [&](const float* from, float*, Statistics& s) LEGATO_INLINE {
    const V mean = hn::Set(d, s.shift);
    const float squares = combine_line<Sum>(length, [&](Index i, auto lanes) LEGATO_INLINE {
      const V deviation = hn::Sub(lanes.load(from + i), mean);
      return hn::Mul(deviation, deviation);
    });
    s.scale = 1 / std::sqrt(squares / count + p.epsilon);
  };
  const auto normalize = [&](const float* from, float* to, Statistics& s) LEGATO_INLINE {
    const V mean = hn::Set(d, s.shift);
    const V scale = hn::Set(d, s.scale);
    change_line(from, to, length, [&](V x) LEGATO_INLINE { return hn::Mul(hn::Sub(x, mean), scale); });
  };
  in_passes(p.lines, memory, find_mean, find_variance, normalize);
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
