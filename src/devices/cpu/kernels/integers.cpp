// See `IntegerParams`.
#include <cstring>

#include "devices/cpu/kernels/words.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

using Byte = std::uint8_t;
constexpr hn::Rebind<Byte, D> db;
constexpr int kMostRows = 8;

struct Panel {
  const float* b;
  const float* start;
  Index words;
  Ahead ahead;
  Instruction instruction;
};

struct Tiles {
  /// The sums go to rows that are a panel wide.
  template <int kRows, int kVectors>
  static void compute(Panel& panel, const float* const* a, float* sums) {
    const auto row_of = [&](int r) { return a[r]; };
    Tile<kRows, kVectors> tile;
    tile.each([&](V& sum, int, int v) LEGATO_INLINE { sum = hn::LoadU(d, panel.start + v * kLanes); });
    if (!kMayHaveDots || panel.instruction == Instruction::pmaddwd)
      add_words<Instruction::pmaddwd>(tile, row_of, panel.b, panel.words, panel.ahead);
    else if (panel.instruction == Instruction::vpdpwssd)
      add_words<Instruction::vpdpwssd>(tile, row_of, panel.b, panel.words, panel.ahead);
    else add_words<Instruction::vpdpbusd>(tile, row_of, panel.b, panel.words, panel.ahead);
    tile.each([&](V sum, int r, int v) LEGATO_INLINE { hn::Store(sum, d, sums + r * kPanelWidth + v * kLanes); });
  }
};

/// The sums of one tile, and where they go.
struct Sums {
  const float* values;
  const RowOf<Byte>* rows;
  Index count;
  Range columns;
  const float* scale;
  const float* offset;
};

template <Rescale::Result kResult, bool kHasOffset, bool kHasAddend>
void finish(const Rescale& rescale, const Sums& tile) {
  // Copies, which no store of a byte can be taken to change.
  const Rescale p = rescale;
  const Sums sums = tile;
  const V rounder = hn::Set(d, kRounder);
  const auto zero = hn::Set(di, kHasAddend ? 0 : static_cast<int>(p.zero));
  const auto finish_vector = [&](Index i, auto lanes) LEGATO_INLINE {
    constexpr bool kIsWhole = std::is_same_v<decltype(lanes), Whole>;
    const Index column = sums.columns.begin + i;
    const Index left = sums.columns.end - column;
    const V scale = kResult == Rescale::sums ? hn::Zero(d) : hn::LoadU(d, sums.scale + column);
    const V offset = kHasOffset ? hn::LoadU(d, sums.offset + column) : hn::Zero(d);
    const float* from = sums.values + i;
    for (const RowOf<Byte>& row : std::span(sums.rows, sums.count)) {
      V x = hn::Load(d, std::exchange(from, from + kPanelWidth));
      if constexpr (kResult != Rescale::sums) {
        x = rounded_product(hn::ConvertTo(d, hn::BitCast(di, x)), scale);
        if constexpr (kHasOffset) x = hn::Add(x, offset);
        x = at_most(at_least(x, hn::Set(d, p.low)), hn::Set(d, p.high));
      }
      if constexpr (kResult >= Rescale::levels) x = hn::Add(x, rounder);
      if constexpr (kHasAddend) {
        const V own = rounded_product(hn::Sub(x, hn::Set(d, kRounder - p.zero)), hn::Set(d, p.own));
        const V other = rounded_product(hn::ConvertTo(d, hn::PromoteTo(di, hn::LoadU(db, row.addend + column))),
                                        hn::Set(d, p.other));
        x = hn::Add(hn::Add(own, other), hn::Set(d, p.shift));
        x = hn::Add(hn::Min(hn::Max(x, hn::Zero(d)), hn::Set(d, UINT8_MAX)), rounder);
      }
      if constexpr (kResult == Rescale::levels_as_reals)
        x = hn::Sub(x, hn::Set(d, kHasAddend ? kRounder : kRounder - p.zero));
      if constexpr (kResult != Rescale::levels) lanes.store(x, reinterpret_cast<float*>(row.c) + column);
      else if constexpr (kIsWhole) hn::StoreU(as_levels(x, zero), db, row.c + column);
      else hn::StoreN(as_levels(x, zero), db, row.c + column, left);
    }
  };
  for_each_vector(sums.columns.size(), finish_vector);
}

using Finish = void (*)(const Rescale&, const Sums&);

template <Rescale::Result kResult, bool kHasAddend = false>
Finish finisher(const Rescale& p) {
  return p.offset.offset != 0 ? finish<kResult, true, kHasAddend> : finish<kResult, false, kHasAddend>;
}

Finish finisher(const IntegerParams& p) {
  const bool has_addend = p.epilogue.addend.region != 0;
  switch (p.rescale.result) {
    case Rescale::sums: return finish<Rescale::sums, false, false>;
    case Rescale::reals: return finisher<Rescale::reals>(p.rescale);
    case Rescale::levels:
      return has_addend ? finisher<Rescale::levels, true>(p.rescale) : finisher<Rescale::levels>(p.rescale);
    default:
      return has_addend ? finisher<Rescale::levels_as_reals, true>(p.rescale)
                        : finisher<Rescale::levels_as_reals>(p.rescale);
  }
}

/// Puts what lies under the taps side by side, as `T` and so many at a time. What follows the last meets weights of
/// zero.
template <class T, Index kMost>
void gather(const IntegerParams& p, std::span<const ProductParams::Tap> taps, std::span<const RowOf<Byte>> rows,
            float* temporary, const float** a) {
  constexpr hn::CappedTag<T, kMost> dt;
  const Index pitch = IntegerParams::row_size(p.packed_rows, p.arithmetic);
  const bool has_gaps = p.depth < p.packed_rows;
  for (std::size_t r = 0; r < rows.size(); ++r) a[r] = temporary + static_cast<Index>(r) * pitch;
  if (has_gaps) std::memset(temporary, 0, rows.size() * pitch * sizeof(float));
  for (const auto [a_offset, b_row, depth] : taps) {
    float* own = temporary;
    for (const RowOf<Byte>& row : rows) {
      const Byte* from = row.a + a_offset;
      T* to = reinterpret_cast<T*>(std::exchange(own, own + pitch)) + b_row;
      if (has_gaps) std::copy_n(from, depth, to);
      for (Index k = 0; !has_gaps && k < depth; k += hn::Lanes(dt)) {
        const auto levels = hn::LoadU(hn::Rebind<Byte, decltype(dt)>(), from + k);
        if constexpr (sizeof(T) == 1) hn::StoreU(levels, dt, to + k);
        else hn::StoreU(hn::PromoteTo(dt, levels), dt, to + k);
      }
    }
  }
}

HWY_INLINE void find_rows(const IntegerParams& p, const Memory& memory, std::span<const RowOf<Byte>> rows,
                          const float** a) {
  constexpr Index kShort = 16;
  const auto taps = memory[p.taps];
  if (!kMayHaveDots || p.arithmetic != Arithmetic::bytes)
    return gather<std::int16_t, 2 * kLanes>(p, taps, rows, memory.temporary, a);
  if (taps.size() == 1 && p.depth == p.packed_rows) {
    std::uintptr_t low_bits = 0;
    for (std::size_t r = 0; r < rows.size(); ++r) {
      a[r] = reinterpret_cast<const float*>(rows[r].a + taps[0].a_offset);
      low_bits |= reinterpret_cast<std::uintptr_t>(rows[r].a + taps[0].a_offset);
    }
    if (low_bits % sizeof(float) == 0) return;
  }
  if (p.depth <= 2 * kShort * std::ssize(taps)) gather<Byte, kShort>(p, taps, rows, memory.temporary, a);
  else gather<Byte, 4 * kLanes>(p, taps, rows, memory.temporary, a);
}

}  // namespace

void run(const IntegerParams& p, const Memory& memory) {
  const bool has_dots = kMayHaveDots && has_dots_of(Arithmetic::int8);
  if (!has_dots && p.arithmetic == Arithmetic::bytes) lacks_dots();
  Panel panel{.words = IntegerParams::words(p.packed_rows, p.arithmetic),
              .instruction = p.arithmetic == Arithmetic::bytes ? Instruction::vpdpbusd
                             : has_dots                        ? Instruction::vpdpwssd
                                                               : Instruction::pmaddwd};
  const Finish finish_tile = finisher(p);
  for_each_block<Byte>(p, memory, [&](const BlockOf<Byte>& block) LEGATO_INLINE {
    HWY_ALIGN static constexpr float kZeros[kPanelWidth]{};
    HWY_ALIGN float values[kMostRows * kPanelWidth];
    const float* a[ProductParams::kMostBlockRows];
    find_rows(p, memory, {block.rows, static_cast<std::size_t>(block.count)}, a);
    Sums sums{.values = values,
              .scale = past(memory.at(p.rescale.scale), block.first_column),
              .offset = past(memory.at(p.rescale.offset), block.first_column)};
    for (Index column = block.columns.begin; column < block.columns.end; column += kPanelWidth) {
      sums.columns = {column, HWY_MIN(column + kPanelWidth, block.columns.end)};
      const Index vectors = (sums.columns.size() + kLanes - 1) / kLanes;
      panel.b = block.b + column * panel.words;
      panel.start = block.bias ? block.bias + column : kZeros;
      panel.ahead = {reinterpret_cast<const char*>(panel.b + vectors * kLanes * panel.words), fetch_step(block.count)};
      for (Index r = 0; r < block.count; r += sums.count) {
        sums.rows = block.rows + r;
        sums.count = tile_rows(block.count - r, max_rows(static_cast<int>(vectors)));
        kWordTiles<Tiles>[vectors - 1][sums.count - 1](panel, a + r, values);
        finish_tile(p.rescale, sums);
      }
    }
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
