// Softmax and normalisation.
#include "devices/cpu/kernels/lines.hpp"
#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

/// A NaN that it misses still spoils the sum of the weights.
struct Peak {
  static constexpr float kNeutral = -kInfinity;
  HWY_INLINE static V combine(V a, V b) { return hn::Max(a, b); }
};

/// Contiguous lines, each of which fills lanes of its own.
struct AlongLines {
  Rows<const float> from;
  Rows<float> work, to;
  Index count, length;
  using Numbers = PerLine;

  /// `term` takes a line's number, places in its input and in `work`, and their lanes.
  template <class Op, class Term>
  HWY_INLINE V combine(const Term& term) const {
    return combine_lines<Op>(count, length, [&](Index r, Index i, auto lanes) LEGATO_INLINE {
      return term(r, from[r] + i, work[r] + i, lanes);
    });
  }
  template <class Term>
  HWY_INLINE void fill(const Term& term) const {
    for (Index r = 0; r < count; ++r)
      for_each_vector(length, [&](Index i, auto lanes)
                                  LEGATO_INLINE { lanes.store(term(r, from[r] + i, work[r] + i, lanes), to[r] + i); });
  }
};

/// Lines side by side, one in each lane.
template <class Lanes>
struct AcrossLines {
  Rows<const float> from;
  Rows<float> to;
  Lanes lanes;
  Index length;
  struct Numbers {
    V all;
    HWY_INLINE V operator[](Index) const { return all; }
  };

  template <class Op, class Term>
  HWY_INLINE V combine(const Term& term) const {
    V total = hn::Set(d, Op::kNeutral);
    for (Index i = 0; i < length; ++i) total = Op::combine(total, term(0, from[i], to[i], lanes));
    return total;
  }
  template <class Term>
  HWY_INLINE void fill(const Term& term) const {
    for (Index i = 0; i < length; ++i) lanes.store(term(0, from[i], to[i], lanes), to[i]);
  }
};

template <class Lines>
HWY_INLINE void softmax(const Lines& lines, bool log) {
  using Numbers = typename Lines::Numbers;
  const Numbers peaks{lines.template combine<Peak>([](Index, const float* x, float*, auto lanes)
                                                       LEGATO_INLINE { return lanes.load(x); })};
  const V totals = lines.template combine<Sum>([&](Index r, const float* x, float* y, auto lanes) LEGATO_INLINE {
    const V weight =
        math::exp2_of_negative(hn::Mul(hn::Sub(lanes.load(x), peaks[r]), hn::Set(d, std::numbers::log2e_v<float>)));
    lanes.store(weight, y);
    return weight;
  });
  const V one = hn::Set(d, 1.0F);
  if (!log) {
    const Numbers scales{hn::Div(one, totals)};
    return lines.fill([&](Index r, const float*, float* y, auto lanes)
                          LEGATO_INLINE { return hn::Mul(lanes.load(y), scales[r]); });
  }
  // A lone peak's own 1 drowns most of the others' sum, on which its logarithm rests. What was lost is added back.
  const V others = lines.template combine<Sum>([&](Index r, const float* x, float* y, auto lanes) LEGATO_INLINE {
    return hn::IfThenZeroElse(hn::Eq(lanes.load(x), peaks[r]), lanes.load(y));
  });
  const V lost =
      hn::IfThenElseZero(hn::Lt(totals, hn::Set(d, 2.0F)), hn::Div(hn::Sub(others, hn::Sub(totals, one)), totals));
  const Numbers logarithms{hn::Add(math::log(totals), lost)};
  lines.fill([&](Index r, const float* x, float*, auto lanes)
                 LEGATO_INLINE { return hn::Sub(hn::Sub(lanes.load(x), peaks[r]), logarithms[r]); });
}

template <class Visit>
HWY_INLINE void in_groups(const LineParams& p, const Memory& memory, const Visit& visit) {
  HWY_NAMESPACE::in_groups(memory, memory.at(p.from), memory.at(p.to), memory[p.outer], p.rows, p.length, visit);
}

}  // namespace

void run(const SoftmaxParams& p, const Memory& memory) {
  const Index length = p.lines.length;
  in_groups(p.lines, memory, [&](Rows<const float> from, Rows<float> to, Index count) LEGATO_INLINE {
    // A masked store holds up any load from the vector around it, so short lines keep their weights apart.
    constexpr Index kShortLine = 128;
    HWY_ALIGN float apart[kLanes * kShortLine];
    const Rows<float> work = length <= kShortLine ? Rows<float>{apart, (length + kLanes - 1) / kLanes * kLanes} : to;
    if (p.columns == 0) return softmax(AlongLines{from, work, to, count, length}, p.log);
    for (Index r = 0; r < count; ++r) {
      for_each_vector(p.columns, [&](Index c, auto lanes) LEGATO_INLINE {
        softmax(AcrossLines<decltype(lanes)>{{from[r] + c, p.stride[0]}, {to[r] + c, p.stride[1]}, lanes, length},
                p.log);
      });
    }
  });
}

void run(const NormalizeParams& p, const Memory& memory) {
  const V length = hn::Set(d, static_cast<float>(p.lines.length));
  in_groups(p.lines, memory, [&](Rows<const float> from, Rows<float> to, Index count) LEGATO_INLINE {
    const AlongLines lines{from, to, to, count, p.lines.length};
    const auto element = [](Index, const float* x, float*, auto lanes) LEGATO_INLINE { return lanes.load(x); };
    const PerLine means(p.centered ? hn::Div(lines.combine<Sum>(element), length) : hn::Zero(d));
    const V squares = lines.combine<Sum>([&](Index r, const float* x, float*, auto lanes) LEGATO_INLINE {
      const V deviation = hn::Sub(lanes.load(x), means[r]);
      return hn::Mul(deviation, deviation);
    });
    const PerLine scales(hn::Div(hn::Set(d, 1.0F), hn::Sqrt(hn::Add(hn::Div(squares, length), hn::Set(d, p.epsilon)))));
    lines.fill([&](Index r, const float* x, float*, auto lanes)
                   LEGATO_INLINE { return hn::Mul(hn::Sub(lanes.load(x), means[r]), scales[r]); });
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
