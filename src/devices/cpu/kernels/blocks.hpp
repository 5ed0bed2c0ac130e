// How the product kernels divide their work among threads, blocks of rows and tiles.
#pragma once

#include "devices/cpu/kernels/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

/// Strides count in `T`.
template <class T>
struct RowOf {
  const T* a;
  T* c;
  const T* addend;
};
using Row = RowOf<float>;

/// Rows that meet the same columns of one B.
template <class T>
struct BlockOf {
  RowOf<T>* rows;
  Index count;
  Range columns;
  const float* b;
  const float* bias;
  const float* slope;
  Index first_column = 0;  ///< Of its group, among those of the bias.
};
using Block = BlockOf<float>;

/// A thread's rows, among those of all batches, and its columns. It pays for each row of A and each column of B that it
/// reads.
HWY_INLINE std::pair<Range, Range> share_of_product(const Memory& memory, Index batches, Index rows, Index columns) {
  if (memory.parts == 1) return {{0, batches * rows}, {0, columns}};
  constexpr Index kRowCost = 24;
  constexpr Index kColumnCost = 12;
  const Index panels = (columns + kPanelWidth - 1) / kPanelWidth;
  std::pair<Index, int> best{std::numeric_limits<Index>::max(), 1};
  for (int across = 1; across <= HWY_MIN(memory.parts, panels); ++across) {
    const Index down = memory.parts / across;
    const Index own_rows = (batches * rows + down - 1) / down;
    const Index own_columns = HWY_MIN(columns, (panels + across - 1) / across * kPanelWidth);
    best = std::min(
        best, {own_rows * (own_columns + kRowCost) + (batches + down - 1) / down * own_columns * kColumnCost, across});
  }
  const int across = best.second;
  if (memory.part / across >= memory.parts / across) return {};
  const Range own = Range::part_of(panels, memory.part % across, across);
  return {Range::part_of(batches * rows, memory.part / across, memory.parts / across),
          {own.begin * kPanelWidth, HWY_MIN(columns, own.end * kPanelWidth)}};
}

template <class T = float, class Compute>
HWY_INLINE void for_each_block(const ProductParams& p, const Memory& memory, const Compute& compute) {
  const auto loops = memory[p.rows];
  const Loop<3> inner = loops.back();
  const Index per_batch = count_of(loops);
  const auto share = share_of_product(memory, count_of(memory[p.batches]), per_batch, p.columns);
  const T* first_a = memory.at<T>(p.a) + (p.mode == ProductParams::ring ? *memory.at<Index>(p.turn) : 0);
  const T* addend = memory.at<T>(p.epilogue.addend);
  const float* bias = memory.at(p.epilogue.bias);
  const float* slope = memory.at(p.epilogue.slope);
  RowOf<T> rows[ProductParams::kMostBlockRows];

  for_each_row_in(share.first, memory[p.batches], per_batch, [&](const Odometer<5>& batch, Range own) LEGATO_INLINE {
    BlockOf<T> block{rows,
                     0,
                     share.second,
                     past(memory.at(p.b), batch[3]),
                     bias ? bias + batch[4] : nullptr,
                     slope ? slope + batch[4] : nullptr,
                     batch[4]};
    Index size = own.size();
    if (size > p.block_rows) {
      const Index blocks = (size + p.block_rows - 1) / p.block_rows;
      size = HWY_MIN(p.block_rows, ((size + blocks - 1) / blocks + 11) / 12 * 12);  // Even, and in whole tiles.
    }
    for_each_row_in(
        own, loops.first(loops.size() - 1), inner.count, [&](const Odometer<3>& at, Range run) LEGATO_INLINE {
          const auto offset = [&](int operand) {
            return batch[operand] + at[operand] + run.begin * inner.stride[operand];
          };
          RowOf<T> row{first_a + offset(0), memory.at<T>(p.c) + offset(1), past(addend, offset(2))};
          for (Index left = run.size(); left > 0;) {
            const Index taken = HWY_MIN(left, size - block.count);
            for (RowOf<T>* next = rows + block.count; next < rows + block.count + taken; ++next)
              *next = std::exchange(
                  row, {row.a + inner.stride[0], row.c + inner.stride[1], past(row.addend, inner.stride[2])});
            left -= taken;
            if ((block.count += taken) < size) break;
            compute(block);
            block.count = 0;
          }
        });
    if (block.count > 0) compute(block);
  });
}

/// The rows of the next tile. The last two share theirs evenly, since a thin tile is slow.
HWY_INLINE Index tile_rows(Index left, Index most) { return left <= most ? left : HWY_MIN(most, (left + 1) / 2); }

/// Adds the addend, activates and stores. The tile's last vector has so many lanes.
template <int kRows, int kVectors>
HWY_INLINE void finish_tile(Tile<kRows, kVectors>& tile, const Epilogue& epilogue, const float* slope, const Row* rows,
                            Index column, Index last_lanes) {
  if (epilogue.addend.region != 0) {
    tile.each([&](V& sum, int r, int v)
                  LEGATO_INLINE { sum = hn::Add(sum, hn::LoadU(d, rows[r].addend + column + v * kLanes)); });
  }
  activate(tile, epilogue, slope ? slope + column : nullptr);
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) {
    float* c = rows[r].c + column;
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v)
      store_first(tile.sums[r][v], c + v * kLanes, v + 1 < kVectors ? kLanes : last_lanes);
  }
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
