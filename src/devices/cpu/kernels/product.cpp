#include "devices/cpu/kernels/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

using Mode = ProductParams::Mode;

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
  const Block* block;
  const float* b;
  Index b_stride, panel_stride;
  Index column;
  Index last_lanes;
  const float* ring_end;
  /// If not null, the rows of B that matter, and for each tap where its own end in that list.
  const std::int32_t* kept_rows = nullptr;
  const std::int32_t* kept_ends = nullptr;
  const Memory* fetching;  ///< Null if there is nothing to fetch.
  Ahead ahead;
  float* temporary;

  HWY_INLINE Panel(const ProductParams& params, const Memory& memory)
      : p(params),
        taps(memory[p.taps]),
        panel_stride(kPanelWidth * HWY_MAX(p.packed_rows, 1) >> p.is_narrow),
        ring_end(past(memory.at(p.ring_start), p.ring_size)),
        fetching(memory.fetches && p.first_fetch < p.end_fetch ? &memory : nullptr),
        temporary(memory.temporary) {}
};

template <Mode kMode, int kRows, int kVectors, bool kNarrow = false, bool kPairs = false>
void compute_tile(Panel& panel, const Row* rows) {
  const Index column = panel.column;
  const float* a[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) a[r] = rows[r].a + (kMode == ProductParams::dot ? 0 : column);

  Tile<kRows, kVectors> tile;
  if (panel.block->bias) {
    const float* bias = panel.block->bias + column;
    tile.each([&](V& sum, int, int v) LEGATO_INLINE { sum = hn::LoadU(d, bias + v * kLanes); });
  } else {
    tile.each([&](V& sum, int, int)
                  LEGATO_INLINE { sum = hn::Set(d, kMode == ProductParams::maximum ? -kInfinity : 0); });
  }

  if constexpr (kPairs) tile.pair_rows();
  const std::int32_t* kept = panel.kept_rows;
  const std::int32_t* kept_end = panel.kept_ends;
  for (const ProductParams::Tap& tap : panel.taps) {
    const float* b = past(panel.b, tap.b_row * panel.b_stride);
    if constexpr (kMode == ProductParams::dot) {
      if constexpr (kPairs) {
        tile.multiply_add_in_pairs(a, tap.a_offset, panel.p.depth_stride, b, panel.b_stride, tap.depth);
        continue;
      }
      if constexpr (kRows >= 4 && kVectors == kPanelVectors) {
        tile.template multiply_add<kNarrow>(a, tap.a_offset, panel.p.depth_stride, b, panel.b_stride, tap.depth,
                                            panel.ahead);
        continue;
      }
      if (kRows > kMostSparseRows || kept == nullptr) {
        tile.template multiply_add<kNarrow>(a, tap.a_offset, panel.p.depth_stride, b, panel.b_stride,
                                            panel.panel_stride, tap.depth);
        continue;
      }
      for (const std::int32_t* end = panel.kept_rows + *kept_end++; kept != end; ++kept)
        tile.template multiply_add<kNarrow>(a, tap.a_offset + *kept, b + *kept * panel.b_stride, panel.panel_stride);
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

  if constexpr (kPairs) tile.part_rows();

  finish_tile(tile, panel.p.epilogue, panel.block->slope, rows, column, panel.last_lanes);
}

using TileFunction = void (*)(Panel&, const Row*);

/// The tiles of one width, by their number of rows less one.
struct TileFamily {
  Index max_rows;
  std::array<TileFunction, 8> by_rows;
};

template <Mode kMode, bool kNarrow, int kVectors, int... kRows>
constexpr TileFamily family(std::integer_sequence<int, kRows...>) {
  return {sizeof...(kRows), {compute_tile<kMode, kRows + 1, kVectors, kNarrow>...}};
}

template <Mode kMode, bool kNarrow = false, int... kVectors>
constexpr auto families(std::integer_sequence<int, kVectors...>) {
  return std::array{
      family<kMode, kNarrow, kVectors + 1>(std::make_integer_sequence<int, max_rows(kMode, kVectors + 1)>())...};
}

constexpr std::make_integer_sequence<int, kPanelVectors> kWidths;
constexpr std::array kFamilies{families<ProductParams::dot>(kWidths), families<ProductParams::depthwise>(kWidths),
                               families<ProductParams::maximum>(kWidths), families<ProductParams::ring>(kWidths)};

constexpr auto kNarrowFamilies = families<ProductParams::dot, true>(kWidths);

constexpr int kPairedRows = 8;
template <int kVectors>
constexpr TileFunction paired_tile() {
  // A single vector waits for its loads, and not for its multiply-adds.
  if constexpr (kVectors > 1 && max_rows(ProductParams::dot, kVectors) >= kPairedRows)
    return compute_tile<ProductParams::dot, kPairedRows, kVectors, false, true>;
  else return nullptr;
}
constexpr std::array kPairedTiles{paired_tile<1>(), paired_tile<2>(), paired_tile<3>(), paired_tile<4>()};

/// Fetches about as much as main memory can deliver during so many vector operations.
void fetch_states(const ProductParams& p, const Memory& memory, Index operations) {
  constexpr Index kLine = 64;
  constexpr Index kBytesPerOperation = 5;
  FetchCursor& at = *memory.fetches;
  if (at.fetch < p.first_fetch) at = {at.all, p.first_fetch};
  for (Index budget = operations * kBytesPerOperation; budget > 0 && at.fetch < p.end_fetch;) {
    const Fetch& fetch = memory[at.all][at.fetch];
    const std::byte* base = memory.at<std::byte>(fetch.base);
    const Index row = fetch.first + at.row * fetch.stride +
                      (fetch.turn.region == 0 ? 0 : *memory.at<Index>(fetch.turn) * fetch.element_size);
    const Index end = HWY_MIN(fetch.run, at.column + budget);
    Index column = at.column;
    for (; column < end; column += kLine)
      __builtin_prefetch(base + row + column - (row + column < fetch.size ? 0 : fetch.size), 0, 1);
    budget -= column - std::exchange(at.column, column);
    if (column < fetch.run) return;
    at.column = 0;
    if (++at.row == fetch.rows) at = {at.all, at.fetch + 1};
  }
}

/// With very few rows, one panel does not keep the units busy, so a tile takes several. But where one
/// keeps up with the second-level cache, large weights are best read as a single stream.
template <int kRows>
HWY_INLINE void compute_wide_tiles(Panel& panel, const Row* rows) {
  constexpr int kVectors = kBusySums / kRows;
  constexpr Index kLargeWeights = 8192;
  if constexpr (kVectors > kPanelVectors) {
    if (kPanelVectors >= 4 && !panel.kept_rows && panel.p.packed_rows * panel.p.columns >= kLargeWeights) return;
    for (; panel.column + kVectors * kLanes <= panel.block->columns.end; panel.column += kVectors * kLanes) {
      (panel.p.is_narrow ? compute_tile<ProductParams::dot, kRows, kVectors, true>
                         : compute_tile<ProductParams::dot, kRows, kVectors>)(panel, rows);
      panel.b += kVectors / kPanelVectors * panel.panel_stride;
      if (panel.fetching) fetch_states(panel.p, *panel.fetching, kBusySums * panel.p.depth / 2);
    }
  }
}

void compute_block(Panel& panel, Index count, const Row* rows) {
  const ProductParams& p = panel.p;
  const Range columns = panel.block->columns;
  panel.b = past(panel.block->b, columns.begin / kPanelWidth * panel.panel_stride);
  panel.b_stride = p.packed_rows > 0 ? kPanelWidth >> p.is_narrow : p.b_stride;
  panel.column = columns.begin;
  panel.last_lanes = kLanes;
  if (p.mode == ProductParams::dot && count == 1) compute_wide_tiles<1>(panel, rows);
  if (p.mode == ProductParams::dot && count == 2) compute_wide_tiles<2>(panel, rows);
  constexpr Index kTallTile = max_rows(ProductParams::dot, kPanelVectors);
  const Index row_bytes = kPanelWidth * Index{sizeof(float)} >> p.is_narrow;
  const Index step = p.packed_rows == 0 ? 0 : count <= kTallTile ? row_bytes : row_bytes * kTallTile / count;

  const bool widens = p.is_narrow && count >= p.widening_rows;
  const bool is_narrow = p.is_narrow && !widens;
  for (const float* b = panel.b; panel.column < columns.end;
       panel.column += kPanelWidth, b = past(b, panel.panel_stride)) {
    panel.ahead = {reinterpret_cast<const char*>(b + panel.panel_stride), step};
    const Index width = HWY_MIN(kPanelWidth, columns.end - panel.column);
    const Index vectors = (width + kLanes - 1) / kLanes;
    panel.last_lanes = width - (vectors - 1) * kLanes;
    if (p.packed_rows > 0) panel.b_stride = vectors * (is_narrow ? kLanes / 2 : kLanes);
    if (widens) widen_weights(b, p.packed_rows * panel.b_stride, panel.temporary);
    panel.b = widens ? panel.temporary : b;
    const TileFamily& tiles = (is_narrow ? kNarrowFamilies : kFamilies[p.mode])[vectors - 1];
    const TileFunction paired = p.mode == ProductParams::dot && !is_narrow && 2 * panel.last_lanes <= kLanes
                                    ? kPairedTiles[vectors - 1]
                                    : nullptr;
    for (Index row = 0; row < count;) {
      const Index taken = tile_rows(count - row, tiles.max_rows);
      (paired && taken == kPairedRows ? paired : tiles.by_rows[taken - 1])(panel, rows + row);
      row += taken;
      if (panel.fetching) fetch_states(p, *panel.fetching, taken * vectors * p.depth);
    }
  }
}

/// Calls `visit(position, mask)` for each vector under a tap in two rows of A, with the lanes in which either is not
/// zero.
template <class Visit>
HWY_INLINE void find_nonzeros(const ProductParams::Tap& tap, const float* first, const float* second,
                              const Visit& visit) {
  for_each_vector(tap.depth, [&](Index k, auto lanes) LEGATO_INLINE {
    const V bits = hn::Or(lanes.load(first + tap.a_offset + k), lanes.load(second + tap.a_offset + k));
    visit(k, hn::Ne(hn::BitCast(di, bits), hn::Zero(di)));
  });
}

/// Reading weights is all that a thin product does, and after a ReLU most of them would meet a zero.
void compute_thin_sparse_block(Panel& panel, Index count, const Row* rows) {
  std::int32_t kept[ProductParams::kDeepestSparse + kLanes];
  std::int32_t ends[ProductParams::kDeepestSparse];
  std::int32_t found = 0;
  for (std::int32_t* end = ends; const ProductParams::Tap& tap : panel.taps) {
    find_nonzeros(tap, rows[0].a, rows[count - 1].a, [&](Index k, auto matters) LEGATO_INLINE {
      found += static_cast<std::int32_t>(hn::CompressStore(hn::Iota(di, k), matters, di, kept + found));
    });
    *end++ = found;
  }
  panel.kept_rows = kept;
  panel.kept_ends = ends;
  compute_block(panel, count, rows);
  panel.kept_rows = panel.kept_ends = nullptr;
}

/// A row alone runs at under half the rate of a tile, and only from the second-level cache, so it takes many zeros to
/// pay.
void compute_sparse_block(Panel& panel, Index count, const Row* rows) {
  if (count <= kMostSparseRows) return compute_thin_sparse_block(panel, count, rows);
  constexpr Index kSamples = 3;
  constexpr Index kMostWeights = 128 << 10;
  const ProductParams& p = panel.p;
  if (p.columns < kPanelWidth || p.depth * p.columns > kMostWeights) return compute_block(panel, count, rows);
  Index nonzeros = 0;
  for (Index sample = 0; sample < kSamples; ++sample) {
    const float* row = rows[(count - 1) * sample / (kSamples - 1)].a;
    for (const ProductParams::Tap& tap : panel.taps)
      find_nonzeros(tap, row, row, [&](Index, auto matters) LEGATO_INLINE {
        nonzeros += static_cast<Index>(hn::CountTrue(di, matters));
      });
  }
  if (4 * nonzeros > kSamples * p.depth) return compute_block(panel, count, rows);
  for (Index row = 0; row < count; ++row) compute_thin_sparse_block(panel, 1, rows + row);
}

}  // namespace

void run(const ProductParams& p, const Memory& memory) {
  const auto compute = p.skips_zeros ? compute_sparse_block : compute_block;
  Panel panel(p, memory);
  for_each_block(p, memory, [&](const Block& block) LEGATO_INLINE {
    panel.block = &block;
    compute(panel, block.count, block.rows);
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
