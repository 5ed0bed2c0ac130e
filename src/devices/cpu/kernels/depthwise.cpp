#include "devices/cpu/kernels/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

/// A few rows of a strip of outputs.
struct Strip {
  const float* x;
  float* y;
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

template <bool kIsMax, int kStrip, int kSegment, int kStep>
void compute_strip(const DepthwiseParams& p, const Memory& memory, const Strip& strip, Range vectors) {
  const DepthwiseParams::Axis& down = p.down;
  const DepthwiseParams::Axis across = p.across;
  const float* bias = memory.at(p.epilogue.bias);
  const float* slope = memory.at(p.epilogue.slope);
  const V padding = hn::Set(d, kIsMax ? -kInfinity : 0);
  const Index left = strip.column * kStep - across.before;
  const bool is_inside = left >= 0 && left + (kStrip - 1) * kStep + across.size <= across.length;
  const Index outputs = across.count - strip.column;

  for (Index c = vectors.begin * kLanes; c < vectors.end * kLanes; c += kLanes) {
    const Index panel = c / kPanelWidth * kPanelWidth;
    const Index width = HWY_MIN(kPanelWidth, (p.channels - panel + kLanes - 1) / kLanes * kLanes);
    const float* first_weights = memory.at(p.weights) + panel * down.size * across.size + (c - panel);
    const V start = bias ? hn::LoadU(d, bias + c) : padding;
    for (Index row = strip.rows.begin; row < strip.rows.end; ++row) {
      Tile<kStrip, 1> tile;
      tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = start; });
      const float* weights = first_weights;
      for (Index tap = 0, source = row * down.step - down.before; tap < down.size;
           ++tap, source += down.dilation, weights += across.size * width) {
        if (source < 0 || source >= down.length) continue;
        for (Index first = 0; first < across.size; first += kSegment) {
          const float* x = strip.x + source * down.x_stride + (left + first) * across.x_stride + c;
          const auto add = [&](const auto& load) LEGATO_INLINE {
            add_segment<kIsMax, kStrip, kSegment, kStep>(tile, weights + first * width, width, load);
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

      if (p.epilogue.addend.region != 0) {
        const float* addend = strip.addend + row * down.addend_stride + strip.column * across.addend_stride + c;
        tile.each([&](V& sum, int r, int) LEGATO_INLINE {
          if (r < outputs) sum = hn::Add(sum, hn::LoadU(d, addend + r * across.addend_stride));
        });
      }
      activate(tile, p.epilogue, slope ? slope + c : nullptr);
      float* y = strip.y + row * down.y_stride + strip.column * across.y_stride + c;
      const Index lanes = p.channels - c;
      if (outputs >= kStrip && lanes >= kLanes) {
        tile.each([&](V sum, int, int)
                      LEGATO_INLINE { hn::StoreU(sum, d, std::exchange(y, opaque(y + across.y_stride))); });
      } else {
        tile.each([&](V sum, int r, int) LEGATO_INLINE {
          if (r < outputs) store_first(sum, y + r * across.y_stride, lanes);
        });
      }
    }
  }
}

using StripFunction = void (*)(const DepthwiseParams&, const Memory&, const Strip&, Range);

template <bool kIsMax, int kSegment, int kStep>
constexpr std::array<StripFunction, 3> by_strip() {
  constexpr auto kStrips = DepthwiseParams::kStrips;
  if constexpr (kIsMax ? kSegment > 3 : kSegment < 3) return {};
  else
    return {compute_strip<kIsMax, kStrips[0], kSegment, kStep>, compute_strip<kIsMax, kStrips[1], kSegment, kStep>,
            compute_strip<kIsMax, kStrips[2], kSegment, kStep>};
}

template <bool kIsMax, int kStep>
constexpr auto by_segment() {
  constexpr auto kSegments = DepthwiseParams::kSegments;
  return std::array{by_strip<kIsMax, kSegments[0], kStep>(), by_strip<kIsMax, kSegments[1], kStep>(),
                    by_strip<kIsMax, kSegments[2], kStep>(), by_strip<kIsMax, kSegments[3], kStep>()};
}

constexpr std::array kFunctions{by_segment<false, 1>(), by_segment<false, 2>(), by_segment<true, 1>(),
                                by_segment<true, 2>()};

}  // namespace

void run(const DepthwiseParams& p, const Memory& memory) {
  const StripFunction compute = kFunctions[(memory.at(p.weights) ? 0 : 2) + p.across.step - 1][p.segment][p.strip];
  for_each_share(
      memory, memory[p.strips], (p.channels + kLanes - 1) / kLanes,
      [&](const Odometer<5>& at, Range vectors) LEGATO_INLINE {
        const Range rows{at[3], HWY_MIN(p.down.count, at[3] + DepthwiseParams::kRowsAtOnce)};
        compute(p, memory,
                {memory.at(p.x) + at[0], memory.at(p.y) + at[1], memory.at(p.epilogue.addend) + at[2], rows, at[4]},
                vectors);
      });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
