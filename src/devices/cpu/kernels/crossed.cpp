// See `CrossedParams`.
#include <algorithm>

#include "devices/cpu/kernels/chunks.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

using Layout = CrossedParams::Layout;

/// In each pass of a tile. They cover the next panel if this one has four tiles.
constexpr int kFetches = (3 * kPanelWidth + 63) / 64;

/// As many as leave registers for two rows of B, two elements of A and two sums of those.
constexpr int max_rows(int vectors) {
  return HWY_MIN(8, (kRegisters - 2 * vectors - 4) / vectors - (vectors > 2 ? 1 : 0));
}

/// Without `kCrosses` this is the plain product, for a row that cannot be scaled.
template <int kRows, int kVectors, bool kCrosses = true>
void compute_tile(ChunkPanel& panel, const Row* rows, const Scaled* scaled) {
  constexpr Index kWidth = kVectors * kLanes;
  const float* a[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) a[r] = scaled[r].elements;
  Tile<kRows, kVectors> tile;
  tile.each([&](V& sum, int r, int v) LEGATO_INLINE {
    sum = kCrosses ? hn::Sub(hn::Set(d, -scaled[r].offset), hn::Load(d, panel.b + v * kLanes)) : hn::Zero(d);
  });

  const Index pitch = panel.pitch;
  Ahead ahead = panel.ahead;
  const float* b = panel.b + 2 * kWidth;
  for (Index k = 0, end = panel.passes; k < end; ++k, b += 3 * kWidth) {
    if constexpr (kCrosses) {
      HWY_UNROLL(4)
      for (int i = 0; i < kFetches; ++i) ahead.fetch();
      V first[kVectors];
      V second[kVectors];
      HWY_UNROLL(8)
      for (int v = 0; v < kVectors; ++v) {
        first[v] = held(hn::Load(d, b + v * kLanes));
        second[v] = held(hn::Load(d, b + kWidth + v * kLanes));
      }
      tile.each([&](V& sum, int r, int v) LEGATO_INLINE {
        sum = hn::MulAdd(hn::Add(hn::Set(d, a[r][k]), second[v]), hn::Add(hn::Set(d, a[r][k + pitch]), first[v]), sum);
      });
    } else {
      tile.multiply_add(a, k, b, 0);
      tile.multiply_add(a, k + pitch, b + kWidth, 0);
    }
    tile.multiply_add(a, k + 2 * pitch, b + 2 * kWidth, 0);
  }
  panel.ahead = ahead;

  finish_chunk(tile, panel, rows, scaled, panel.b + kWidth);
}

using TileFunction = void (*)(ChunkPanel&, const Row*, const Scaled*);

struct TileFamily {
  Index max_rows;
  TileFunction plain;
  std::array<TileFunction, 8> by_rows;
};

template <int kVectors, int... kRows>
constexpr TileFamily family(std::integer_sequence<int, kRows...>) {
  return {sizeof...(kRows), compute_tile<1, kVectors, false>, {compute_tile<kRows + 1, kVectors>...}};
}

template <int... kVectors>
constexpr auto families(std::integer_sequence<int, kVectors...>) {
  return std::array{family<kVectors + 1>(std::make_integer_sequence<int, max_rows(kVectors + 1)>())...};
}

constexpr auto kFamilies = families(std::make_integer_sequence<int, kPanelVectors>());

/// The part of a row that a chunk takes, in one piece: where it lies, or else gathered from under the taps.
HWY_INLINE const float* in_one_piece(std::span<const ProductParams::Tap> taps, const float* a, Range chunk,
                                     bool has_gaps, float* room) {
  if (has_gaps) std::fill_n(room, chunk.size(), 0.0F);
  const float* whole = room;
  for_each_run(taps, a, chunk, [&](const float* from, Index start, Index count) LEGATO_INLINE {
    if (count == chunk.size()) whole = from;
    else
      for_each_vector(
          count, [&](Index k, auto lanes) LEGATO_INLINE { hn::StoreU(lanes.load(from + k), d, room + start + k); });
  });
  return whole;
}

/// Returns false, having applied the factors alone, if the row is too small or large for a scale, or not finite.
HWY_INLINE bool scale_row(const float* from, Index depth, const float* factors, const Layout& layout, float* to,
                          Scaled& scaled) {
  const Index third = layout.third;
  const Index pitch = layout.pitch;
  V squares[3]{hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  const auto take = [&](Index k, const auto& load) LEGATO_INLINE {
    HWY_UNROLL(3)
    for (Index j = 0; j < 3; ++j) {
      const V x = hn::Mul(load(j), hn::Load(d, factors + j * pitch + k));
      squares[j] = hn::MulAdd(x, x, squares[j]);
      hn::Store(x, d, to + j * pitch + k);
    }
  };
  Index k = 0;
  for (; k + kLanes <= depth - 2 * third; k += kLanes)
    take(k, [&](Index j) LEGATO_INLINE { return hn::LoadU(d, from + j * third + k); });
  for (; k < third; k += kLanes)
    take(k, [&](Index j) LEGATO_INLINE {
      return hn::LoadN(d, from + j * third + k, HWY_MAX(0, HWY_MIN(third, depth - j * third) - k));
    });

  const V mean = hn::Mul(hn::SumOfLanes(d, hn::Add(hn::Add(squares[0], squares[1]), squares[2])),
                         hn::Set(d, 1 / static_cast<float>(depth)));
  if (const float size = hn::GetLane(mean); HWY_UNLIKELY(!(size > 1e-30F && size < 1e30F))) {
    const bool is_zero = size == 0 && std::all_of(from, from + depth, [](float x) { return x == 0; });
    scaled = {to, 0, is_zero ? 0.0F : 1.0F};
    return is_zero;
  }
  // The power of two nearest to 1 / sqrt(mean), and its inverse.
  const auto exponent =
      hn::And(hn::Sub(hn::Set(di, 0x5F800000), hn::ShiftRight<1>(hn::BitCast(di, mean))), hn::Set(di, 0x7F800000));
  const V scale = hn::BitCast(d, exponent);
  V crossed = hn::Zero(d);
  for (k = 0; k < third; k += kLanes) {
    V x[3];
    HWY_UNROLL(3)
    for (Index j = 0; j < 3; ++j)
      hn::Store(x[j] = hn::Mul(hn::Load(d, to + j * pitch + k), scale), d, to + j * pitch + k);
    crossed = hn::MulAdd(x[0], x[1], crossed);
  }
  scaled = {to, hn::ReduceSum(d, crossed), hn::GetLane(hn::BitCast(d, hn::Sub(hn::Set(di, 0x7F000000), exponent)))};
  return true;
}

void compute_block(const CrossedParams& p, const Memory& memory, const Layout& layout, const Block& block) {
  Scaled scaled[ProductParams::kMostBlockRows];
  Row* const rows = block.rows;
  const auto taps = memory[p.taps];
  const Index panel_size = layout.panel_rows * kPanelWidth;
  float* const widened = memory.temporary;
  float* const room = widened + (p.is_narrow ? 2 * panel_size : 0);
  for (Index chunk = 0; chunk < layout.chunks; ++chunk) {
    const float* factors = block.b + chunk * layout.chunk_size;
    const Range depth{chunk * 3 * layout.third, HWY_MIN(p.packed_rows, (chunk + 1) * 3 * layout.third)};
    Index usual = 0;  // Those rows come first.
    for (Index r = 0; r < block.count; ++r) {
      const float* from = in_one_piece(taps, rows[r].a, depth, p.depth < p.packed_rows, room);
      if (!scale_row(from, depth.size(), factors, layout, room + (r + 2) * layout.row_size(), scaled[r])) continue;
      if (HWY_UNLIKELY(usual != r)) {
        std::swap(rows[usual], rows[r]);
        std::swap(scaled[usual], scaled[r]);
      }
      ++usual;
    }

    ChunkPanel panel{block, p.epilogue, layout.third, layout.pitch, chunk == 0, chunk + 1 == layout.chunks};
    constexpr Index kBytesPerFetch = 3 * kPanelWidth * sizeof(float) / kFetches;
    const Index step = HWY_MIN(64, (kBytesPerFetch >> p.is_narrow) * max_rows(kPanelVectors) / block.count + 1);
    for_each_panel(panel, factors + 3 * layout.pitch, layout, step, [&](Index vectors) LEGATO_INLINE {
      if (const Index header = 2 * vectors * kLanes; p.is_narrow) {
        widen_weights(panel.b + header, 3 * layout.third * vectors * kLanes, std::copy_n(panel.b, header, widened));
        panel.b = widened;
      }
      const TileFamily& tiles = kFamilies[vectors - 1];
      for (Index r = 0, taken = 0; r < usual; r += taken) {
        taken = tile_rows(usual - r, tiles.max_rows);
        tiles.by_rows[taken - 1](panel, rows + r, scaled + r);
      }
      for (Index r = usual; r < block.count; ++r) tiles.plain(panel, rows + r, scaled + r);
    });
  }
}

}  // namespace

void run(const CrossedParams& p, const Memory& memory) {
  const Layout layout(p.packed_rows, (p.columns + kLanes - 1) / kLanes * kLanes, p.is_narrow != 0);
  for_each_block(p, memory, [&](const Block& block) LEGATO_INLINE { compute_block(p, memory, layout, block); });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
