#include <algorithm>
#include <bit>

#include "devices/cpu/kernels/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

/// A few rows of a strip of outputs.
struct Strip {
  const float* x;
  std::byte* y;
  const float* addend;
  Range rows;
  Index column;
};

template <bool kIsMax, int kStrip, int kSegment, int kStep, class Load>
HWY_INLINE void add_segment(Tile<kStrip, 1>& tile, const float* weights, Index width, const Load& load) {
  V taps[kSegment];
  HWY_UNROLL(8)
  for (int t = 0; !kIsMax && t < kSegment; ++t) taps[t] = hn::LoadU(d, weights + t * width);
  HWY_UNROLL(32)
  for (int i = 0; i < (kStrip - 1) * kStep + kSegment; ++i) {
    const V x = held(load(i));
    tile.each([&](V& sum, int r, int) LEGATO_INLINE {
      const int t = i - r * kStep;
      if (t >= 0 && t < kSegment) sum = kIsMax ? max_or_nan(x, sum) : hn::MulAdd(x, taps[t], sum);
    });
  }
}

/// Adds the addend to one row of a strip, activates it and stores it.
template <bool kIsMax, int kStrip>
HWY_INLINE void finish_row(Tile<kStrip, 1>& tile, const DepthwiseParams& p, const Strip& strip, Index row, Index c,
                           const float* slope, const float* scale) {
  const Index outputs = HWY_MIN(p.across.count - strip.column, DepthwiseParams::kStrips[p.strip]);
  const Index stride = p.across.y_stride;
  const Index first = row * p.down.y_stride + strip.column * stride + c;
  if (!kIsMax && scale) {
    const V factor = hn::LoadU(d, scale + c);
    const V low = hn::Set(d, p.rescale.low);
    const V high = hn::Set(d, p.rescale.high);
    const auto zero = hn::Set(di, static_cast<int>(p.rescale.zero));
    auto* y = reinterpret_cast<std::uint8_t*>(strip.y) + first;
    tile.each([&](V sum, int r, int) LEGATO_INLINE {
      const V rounded = hn::Add(at_most(at_least(hn::Mul(sum, factor), low), high), hn::Set(d, kRounder));
      if (r < outputs)
        hn::StoreU(as_levels(rounded, zero), hn::Rebind<std::uint8_t, D>(), std::exchange(y, opaque(y + stride)));
    });
    return;
  }
  if (p.epilogue.addend.region != 0) {
    const float* addend = strip.addend + row * p.down.addend_stride + strip.column * p.across.addend_stride + c;
    tile.each([&](V& sum, int r, int) LEGATO_INLINE {
      if (r < outputs) sum = hn::Add(sum, hn::LoadU(d, addend + r * p.across.addend_stride));
    });
  }
  activate(tile, p.epilogue, slope ? slope + c : nullptr);
  float* y = reinterpret_cast<float*>(strip.y) + first;
  const Index lanes = p.channels - c;
  if (outputs >= kStrip && lanes >= kLanes) {
    tile.each([&](V sum, int, int) LEGATO_INLINE { hn::StoreU(sum, d, std::exchange(y, opaque(y + stride))); });
  } else {
    tile.each([&](V sum, int r, int) LEGATO_INLINE {
      if (r < outputs) store_first(sum, y + r * stride, lanes);
    });
  }
}

/// A square window with one step both ways is unrolled whole, and two rows of outputs share their loads.
template <int kStrip, int kSize, int kStep>
void compute_square_strip(const DepthwiseParams& p, const Memory& memory, const Strip& strip, Range vectors) {
  constexpr int kRows = kRegisters >= 32 ? 2 : 1;
  constexpr int kColumns = (kStrip - 1) * kStep + kSize;
  const float* bias = memory.at(p.epilogue.bias);
  const float* slope = memory.at(p.epilogue.slope);
  const float* scale = memory.at(p.rescale.scale);
  const Index left = strip.column * kStep - p.across.before;
  const Index x_stride = p.across.x_stride;
  // A bit for each column that is not padding.
  const auto below = [&](Index end) { return (std::uint32_t{1} << std::clamp<Index>(end - left, 0, kColumns)) - 1; };
  const std::uint32_t inside = below(p.across.length) & ~below(0);

  const auto compute = [&](auto is_inside) LEGATO_INLINE {
    for (Index row = strip.rows.begin; row < strip.rows.end; row += kRows) {
      for (Index c = vectors.begin * kLanes; c < vectors.end * kLanes; c += kLanes) {
        const Index panel = c / kPanelWidth * kPanelWidth;
        const Index width = HWY_MIN(kPanelWidth, (p.channels - panel + kLanes - 1) / kLanes * kLanes);
        const float* weights = memory.at(p.weights) + panel * kSize * kSize + (c - panel);
        const V start = bias ? hn::LoadU(d, bias + c) : hn::Zero(d);
        Tile<kStrip, 1> tiles[kRows];
        HWY_UNROLL(2)
        for (auto& tile : tiles) tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = start; });
        const Index top = row * kStep - p.down.before;
        V taps[kSize][kSize];
        HWY_UNROLL(8)
        for (int line = 0; line < (kRows - 1) * kStep + kSize; ++line) {
          HWY_UNROLL(8)
          for (int t = 0; line < kSize && t < kSize; ++t)
            taps[line][t] = hn::LoadU(d, std::exchange(weights, opaque(weights + width)));
          if (HWY_UNLIKELY(static_cast<std::uint64_t>(top + line) >= static_cast<std::uint64_t>(p.down.length)))
            continue;
          const float* x = strip.x + (top + line) * p.down.x_stride + left * x_stride + c;
          HWY_UNROLL(32)
          for (int i = 0; i < kColumns; ++i, x = opaque(x + x_stride)) {
            const V value = held(is_inside || (inside >> i & 1) != 0 ? hn::LoadU(d, x) : hn::Zero(d));
            HWY_UNROLL(2)
            for (int own = 0; own < kRows; ++own) {
              const int down = line - own * kStep;
              tiles[own].each([&](V& sum, int r, int) LEGATO_INLINE {
                const int across = i - r * kStep;
                if (down >= 0 && down < kSize && across >= 0 && across < kSize)
                  sum = hn::MulAdd(value, taps[down][across], sum);
              });
            }
          }
        }
        HWY_UNROLL(2)
        for (int own = 0; own < kRows; ++own)
          if (row + own < strip.rows.end) finish_row<false>(tiles[own], p, strip, row + own, c, slope, scale);
      }
    }
  };
  if (std::popcount(inside) == kColumns) compute(std::true_type());
  else compute(std::false_type());
}

template <bool kIsMax, int kStrip, int kSegment, int kStep>
void compute_strip(const DepthwiseParams& p, const Memory& memory, const Strip& strip, Range vectors) {
  const DepthwiseParams::Axis& down = p.down;
  const DepthwiseParams::Axis across = p.across;
  const float* bias = memory.at(p.epilogue.bias);
  const float* slope = memory.at(p.epilogue.slope);
  const float* scale = memory.at(p.rescale.scale);
  const V padding = hn::Set(d, kIsMax ? -kInfinity : 0);
  const Index left = strip.column * kStep - across.before;
  const bool is_inside = left >= 0 && left + (kStrip - 1) * kStep + across.size <= across.length;

  for (Index c = vectors.begin * kLanes; c < vectors.end * kLanes; c += kLanes) {
    const Index panel = c / kPanelWidth * kPanelWidth;
    const Index width = HWY_MIN(kPanelWidth, (p.channels - panel + kLanes - 1) / kLanes * kLanes);
    const float* first_weights = past(memory.at(p.weights), panel * down.size * across.size + (c - panel));
    const V start = bias ? hn::LoadU(d, bias + c) : padding;
    for (Index row = strip.rows.begin; row < strip.rows.end; ++row) {
      Tile<kStrip, 1> tile;
      tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = start; });
      const float* weights = first_weights;
      for (Index tap = 0, source = row * down.step - down.before; tap < down.size;
           ++tap, source += down.dilation, weights = past(weights, across.size * width)) {
        if (source < 0 || source >= down.length) continue;
        for (Index first = 0; first < across.size; first += kSegment) {
          const float* x = strip.x + source * down.x_stride + (left + first) * across.x_stride + c;
          const auto add = [&](const auto& load) LEGATO_INLINE {
            add_segment<kIsMax, kStrip, kSegment, kStep>(tile, past(weights, first * width), width, load);
          };
          const auto next = [&](int)
                                LEGATO_INLINE { return hn::LoadU(d, std::exchange(x, opaque(x + across.x_stride))); };
          if (is_inside) add(next);
          else
            add([&](int i) LEGATO_INLINE {
              if (static_cast<std::uint64_t>(left + first + i) < static_cast<std::uint64_t>(across.length))
                return next(i);
              x += across.x_stride;
              return padding;
            });
        }
      }

      finish_row<kIsMax>(tile, p, strip, row, c, slope, scale);
    }
  }
}

using StripFunction = void (*)(const DepthwiseParams&, const Memory&, const Strip&, Range);

/// To save code, the widest strip also serves where it only stores less.
template <bool kIsMax, int kSegment, int kStep>
constexpr std::array<StripFunction, 3> by_strip() {
  constexpr auto kStrips = DepthwiseParams::kStrips;
  constexpr int kNarrowest = kStrips[HWY_TARGET == HWY_SSE2 ? 0 : 2];
  if constexpr (kIsMax ? kSegment > 3 : kSegment < 3) return {};
  else
    return {compute_strip<kIsMax, kStrips[0], kSegment, kStep>, compute_strip<kIsMax, kStrips[0], kSegment, kStep>,
            compute_strip<kIsMax, kNarrowest, kSegment, kStep>};
}

template <bool kIsMax, int kStep>
constexpr auto by_segment() {
  constexpr auto kSegments = DepthwiseParams::kSegments;
  return std::array{by_strip<kIsMax, kSegments[0], kStep>(), by_strip<kIsMax, kSegments[1], kStep>(),
                    by_strip<kIsMax, kSegments[2], kStep>(), by_strip<kIsMax, kSegments[3], kStep>()};
}

constexpr std::array kFunctions{by_segment<false, 1>(), by_segment<false, 2>(), by_segment<true, 1>(),
                                by_segment<true, 2>()};

template <int kSize, int kStep>
constexpr std::array<StripFunction, 3> kSquare{compute_square_strip<DepthwiseParams::kStrips[0], kSize, kStep>,
                                               compute_square_strip<DepthwiseParams::kStrips[1], kSize, kStep>,
                                               compute_square_strip<DepthwiseParams::kStrips[2], kSize, kStep>};

StripFunction choose(const DepthwiseParams& p) {
  const bool is_max = p.weights.offset == 0;
#if HWY_TARGET != HWY_SSE2  // Few machines would gain from so much code.
  if (!is_max && p.down.size == p.across.size && p.down.step == p.across.step && p.down.dilation == 1) {
    if (p.down.size == 3) return (p.down.step == 1 ? kSquare<3, 1> : kSquare<3, 2>)[p.strip];
    if (p.down.size == 5) return (p.down.step == 1 ? kSquare<5, 1> : kSquare<5, 2>)[p.strip];
  }
#endif
  return kFunctions[(is_max ? 2 : 0) + p.across.step - 1][p.segment][p.strip];
}

}  // namespace

void run(const DepthwiseParams& p, const Memory& memory) {
  const StripFunction compute = choose(p);
  for_each_share(memory, memory[p.strips], (p.channels + kLanes - 1) / kLanes,
                 [&](const Odometer<5>& at, Range vectors) LEGATO_INLINE {
                   const Range rows{at[3], HWY_MIN(p.down.count, at[3] + DepthwiseParams::kRowsAtOnce)};
                   compute(p, memory,
                           {memory.at(p.x) + at[0], memory.at<std::byte>(p.y) + at[1] * p.rescale.element_size(),
                            past(memory.at(p.epilogue.addend), at[2]), rows, at[4]},
                           vectors);
                 });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
