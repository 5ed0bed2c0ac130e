#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

using Mode = ProductParams::Mode;

/// Rows that share one pass over B.
constexpr Index kBlockRows = 96;
/// Sums that it takes to hide the latency of a multiply-add.
constexpr int kBusySums = 8;
/// With more rows than this, few columns of A are zero in all of them.
constexpr int kMostSparseRows = 2;

/// As many as leave registers for one row of B and an element of A, and pointers for the rows.
constexpr int max_rows(Mode mode, int vectors) {
  return mode == ProductParams::dot ? HWY_MIN(8, (kRegisters - vectors - 1) / vectors) : 4;
}

/// The columns that a tile works on.
struct Panel {
  const ProductParams& p;
  std::span<const ProductParams::Tap> taps;
  const float* b;
  Index b_stride, panel_stride;
  const float* bias;
  const float* slope;
  Index column;
  Index last_lanes;
  Index to_addend;  ///< From C.
  const float* ring_end;
  /// If not null, the rows of B that matter, and for each tap where its own end in that list.
  const std::int32_t* kept_rows;
  const std::int32_t* kept_ends;
};

template <Mode kMode, int kRows, int kVectors>
void compute_tile(const Panel& panel, const float* const* a_rows, float* const* c_rows) {
  const Index column = panel.column;
  const float* a[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) a[r] = a_rows[r] + (kMode == ProductParams::dot ? 0 : column);

  Tile<kRows, kVectors> tile;
  if (kMode != ProductParams::dot && panel.to_addend != 0) {
    tile.each([&](V& sum, int r, int v)
                  LEGATO_INLINE { sum = hn::LoadU(d, c_rows[r] + panel.to_addend + column + v * kLanes); });
  } else if (panel.bias) {
    const float* bias = panel.bias + column;
    tile.each([&](V& sum, int, int v) LEGATO_INLINE { sum = hn::LoadU(d, bias + v * kLanes); });
  } else {
    tile.each([&](V& sum, int, int)
                  LEGATO_INLINE { sum = hn::Set(d, kMode == ProductParams::maximum ? -kInfinity : 0); });
  }

  const std::int32_t* kept = panel.kept_rows;
  const std::int32_t* kept_end = panel.kept_ends;
  for (const ProductParams::Tap& tap : panel.taps) {
    const float* b = panel.b + tap.b_row * panel.b_stride;
    if constexpr (kMode == ProductParams::dot) {
      if (kRows > kMostSparseRows || kept == nullptr) {
        tile.multiply_add(a, tap.a_offset, panel.p.depth_stride, b, panel.b_stride, panel.panel_stride, tap.depth);
        continue;
      }
      for (const std::int32_t* end = panel.kept_rows + *kept_end++; kept != end; ++kept)
        tile.multiply_add(a, tap.a_offset + *kept, b + *kept * panel.b_stride, panel.panel_stride);
    } else {
      tile.each([&](V& sum, int r, int v) LEGATO_INLINE {
        const float* row = a[r] + tap.a_offset;
        if (kMode == ProductParams::ring && row >= panel.ring_end) row -= panel.p.ring_size;
        const V x = hn::LoadU(d, row + v * kLanes);
        if constexpr (kMode == ProductParams::maximum) sum = max_or_nan(x, sum);
        else sum = hn::MulAdd(x, hn::LoadU(d, b + tile.position(v, panel.panel_stride)), sum);
      });
    }
  }

  if (panel.slope) {
    const float* slope = panel.slope + column;
    tile.each([&](V& sum, int, int v) LEGATO_INLINE { sum = leaky(sum, hn::LoadU(d, slope + v * kLanes)); });
  }
  if (panel.p.low > -kInfinity) {
    const V low = hn::Set(d, panel.p.low);
    tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = hn::IfThenElse(hn::Lt(sum, low), low, sum); });
  }
  if (panel.p.high < kInfinity) {
    const V high = hn::Set(d, panel.p.high);
    tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = hn::IfThenElse(hn::Gt(sum, high), high, sum); });
  }
  const Index last_lanes = panel.last_lanes;
  tile.each([&](V sum, int r, int v) LEGATO_INLINE {
    store_first(sum, c_rows[r] + column + v * kLanes, v + 1 < kVectors ? kLanes : last_lanes);
  });
}

using TileFunction = void (*)(const Panel&, const float* const*, float* const*);

/// The tiles of one width, by their number of rows less one.
struct TileFamily {
  Index max_rows;
  std::array<TileFunction, 8> by_rows;
};

template <Mode kMode, int kVectors, int... kRows>
constexpr TileFamily family(std::integer_sequence<int, kRows...>) {
  return {sizeof...(kRows), {compute_tile<kMode, kRows + 1, kVectors>...}};
}

template <Mode kMode, int... kVectors>
constexpr auto families(std::integer_sequence<int, kVectors...>) {
  return std::array{family<kMode, kVectors + 1>(std::make_integer_sequence<int, max_rows(kMode, kVectors + 1)>())...};
}

constexpr std::make_integer_sequence<int, kPanelVectors> kWidths;
constexpr std::array kFamilies{families<ProductParams::dot>(kWidths), families<ProductParams::depthwise>(kWidths),
                               families<ProductParams::maximum>(kWidths), families<ProductParams::ring>(kWidths)};

/// With very few rows, one panel does not keep the units busy, so a tile takes several.
template <int kRows>
HWY_INLINE void compute_wide_tiles(Panel& panel, const float* const* a_rows, float* const* c_rows) {
  constexpr int kVectors = kBusySums / kRows;
  if constexpr (kVectors > kPanelVectors) {
    for (; panel.column + kVectors * kLanes <= panel.p.columns; panel.column += kVectors * kLanes) {
      compute_tile<ProductParams::dot, kRows, kVectors>(panel, a_rows, c_rows);
      panel.b += kVectors / kPanelVectors * panel.panel_stride;
    }
  }
}

void compute_block(Panel panel, Index rows, const float* const* a_rows, float* const* c_rows) {
  const ProductParams& p = panel.p;
  if (p.mode == ProductParams::dot && rows == 1) compute_wide_tiles<1>(panel, a_rows, c_rows);
  if (p.mode == ProductParams::dot && rows == 2) compute_wide_tiles<2>(panel, a_rows, c_rows);

  for (; panel.column < p.columns; panel.column += kPanelWidth, panel.b += panel.panel_stride) {
    const Index width = HWY_MIN(kPanelWidth, p.columns - panel.column);
    const Index vectors = (width + kLanes - 1) / kLanes;
    panel.last_lanes = width - (vectors - 1) * kLanes;
    if (p.packed_rows > 0) panel.b_stride = vectors * kLanes;
    const TileFamily& tiles = kFamilies[p.mode][vectors - 1];
    for (Index row = 0; row < rows;) {
      // The last two tiles share their rows evenly, since a thin tile is slow.
      const Index left = rows - row;
      const Index taken = left <= tiles.max_rows ? left : HWY_MIN(tiles.max_rows, (left + 1) / 2);
      tiles.by_rows[taken - 1](panel, a_rows + row, c_rows + row);
      row += taken;
    }
  }
}

/// Reading weights is all that a thin product does, and after a ReLU most of them would meet a zero.
void compute_sparse_block(Panel panel, Index rows, const float* const* a_rows, float* const* c_rows) {
  constexpr hn::Rebind<std::int32_t, D> di;
  std::int32_t kept[ProductParams::kDeepestSparse + kLanes];
  std::int32_t ends[ProductParams::kDeepestSparse];
  std::int32_t count = 0;
  for (std::int32_t* end = ends; const ProductParams::Tap& tap : panel.taps) {
    for_each_vector(tap.depth, [&](Index k, auto lanes) LEGATO_INLINE {
      const V bits = hn::Or(lanes.load(a_rows[0] + tap.a_offset + k), lanes.load(a_rows[rows - 1] + tap.a_offset + k));
      const auto matters = hn::Ne(hn::BitCast(di, bits), hn::Zero(di));
      count += static_cast<std::int32_t>(hn::CompressStore(hn::Iota(di, k), matters, di, kept + count));
    });
    *end++ = count;
  }
  panel.kept_rows = kept;
  panel.kept_ends = ends;
  compute_block(panel, rows, a_rows, c_rows);
}

}  // namespace

void run(const ProductParams& p, const Memory& memory) {
  const float* bias = memory.at(p.bias);
  const float* slope = memory.at(p.slope);
  const float* first_a = memory.at(p.a) + (p.mode == ProductParams::ring ? *memory.at<Index>(p.turn) : 0);
  const auto loops = memory[p.rows];
  const Loop<2> inner = loops.back();
  const float* a_rows[kBlockRows];
  float* c_rows[kBlockRows];

  for_each_position(memory[p.batches], [&](const Odometer<4>& batch) LEGATO_INLINE {
    const Panel panel{.p = p,
                      .taps = memory[p.taps],
                      .b = memory.at(p.b) + batch[1],
                      .b_stride = p.packed_rows > 0 ? kPanelWidth : p.b_stride,
                      .panel_stride = kPanelWidth * HWY_MAX(p.packed_rows, 1),
                      .bias = bias ? bias + batch[3] : nullptr,
                      .slope = slope ? slope + batch[3] : nullptr,
                      .column = 0,
                      .last_lanes = kLanes,
                      .to_addend = p.addend.region == 0 ? 0 : memory.at(p.addend) - memory.at(p.c),
                      .ring_end = memory.at(p.ring_start) + p.ring_size};
    Index rows = 0;
    for_each_position(loops.first(loops.size() - 1), [&](const Odometer<2>& at) LEGATO_INLINE {
      const float* a = first_a + batch[0] + at[0];
      float* c = memory.at(p.c) + batch[2] + at[1];
      for (Index i = 0; i < inner.count; ++i) {
        a_rows[rows] = a + i * inner.stride[0];
        c_rows[rows] = c + i * inner.stride[1];
        if (++rows == kBlockRows) compute_block(panel, std::exchange(rows, 0), a_rows, c_rows);
      }
    });
    if (rows > 0)
      (p.skips_zeros && rows <= kMostSparseRows ? compute_sparse_block : compute_block)(panel, rows, a_rows, c_rows);
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
