// What the products share that take their depth in chunks, and first bring each row of A into a form of their own.
#pragma once

#include "devices/cpu/kernels/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

/// A chunk of a row of A, made ready.
struct Scaled {
  const float* elements;
  float offset;  ///< What its sums must be corrected by.
  float scale;   ///< That undoes its own.
};

struct ChunkPanel {
  const Block& block;
  const Epilogue& epilogue;
  Index passes, pitch;
  bool is_first_chunk, is_last_chunk;
  const float* b;
  Index column, last_lanes;
  Ahead ahead;
};

/// Calls `visit(elements, their place in the chunk, count)` for the parts of a row that lie under the taps.
template <class Place, class Visit>
HWY_INLINE void for_each_run(std::span<const ProductParams::Tap> taps, Place a, Range chunk, const Visit& visit) {
  for (const ProductParams::Tap& tap : taps) {
    const Range own{HWY_MAX(chunk.begin, tap.b_row), HWY_MIN(chunk.end, tap.b_row + tap.depth)};
    if (own.size() > 0) visit(a + tap.a_offset + (own.begin - tap.b_row), own.begin - chunk.begin, own.size());
  }
}

/// Calls `visit(its vectors)` with `panel` at each of the block's. They start at `first`, and fetch by `step`.
template <class Layout, class Visit>
HWY_INLINE void for_each_panel(ChunkPanel& panel, const float* first, const Layout& layout, Index step,
                               const Visit& visit) {
  const Range columns = panel.block.columns;
  for (panel.column = columns.begin; panel.column < columns.end; panel.column += kPanelWidth) {
    const Index width = HWY_MIN(kPanelWidth, columns.end - panel.column);
    const Index vectors = (width + kLanes - 1) / kLanes;
    panel.b = first + panel.column * layout.panel_rows;
    panel.last_lanes = width - (vectors - 1) * kLanes;
    const float* next = panel.column + width < columns.end
                            ? panel.b + kPanelWidth * layout.panel_rows
                            : first + layout.chunk_size + columns.begin * layout.panel_rows;
    panel.ahead = {reinterpret_cast<const char*>(next), step};
    visit(vectors);
  }
}

/// Scales a chunk's sums back, adds them to the bias or to those so far, and stores them.
template <int kRows, int kVectors>
HWY_INLINE void finish_chunk(Tile<kRows, kVectors>& tile, const ChunkPanel& panel, const Row* rows,
                             const Scaled* scaled, const float* column_scales) {
  const Index column = panel.column;
  tile.each([&](V& sum, int r, int) LEGATO_INLINE { sum = hn::Mul(sum, hn::Set(d, scaled[r].scale)); });
  const auto unscale = [&](const auto& so_far) LEGATO_INLINE {
    tile.each([&](V& sum, int r, int v)
                  LEGATO_INLINE { sum = hn::MulAdd(sum, hn::Load(d, column_scales + v * kLanes), so_far(r, v)); });
  };
  if (!panel.is_first_chunk) {
    unscale([&](int r, int v) LEGATO_INLINE {
      return hn::LoadN(d, rows[r].c + column + v * kLanes, v + 1 < kVectors ? kLanes : panel.last_lanes);
    });
  } else {
    HWY_ALIGN static constexpr float kZeros[kVectors * kLanes]{};
    const float* bias = panel.block.bias ? panel.block.bias + column : kZeros;
    unscale([&](int, int v) LEGATO_INLINE { return hn::LoadU(d, bias + v * kLanes); });
  }
  static constexpr Epilogue kNone{.low = -kInfinity, .high = kInfinity};
  finish_tile(tile, panel.is_last_chunk ? panel.epilogue : kNone, panel.is_last_chunk ? panel.block.slope : nullptr,
              rows, column, panel.last_lanes);
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
