// See `DotsParams`.
#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/chunks.hpp"
#include "devices/cpu/kernels/lines.hpp"
#include "devices/cpu/kernels/words.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Repartition<std::uint16_t, D> dw;
using Layout = DotsParams::Layout;
using Taps = std::span<const ProductParams::Tap>;
struct Tiles {
  template <int kRows, int kVectors>
  static void compute(ChunkPanel& panel, const Row* rows, const Scaled* scaled, Instruction instruction) {
    const auto row_of = [&](int r) { return scaled[r].elements; };
    const float* b = panel.b + 2 * kLanes * kVectors;
    Tile<kRows, kVectors> tile;
    tile.each([](V& sum, int, int) LEGATO_INLINE { sum = hn::Zero(d); });
    if (!kMayHaveDots || instruction == Instruction::pmaddwd) {
      add_words<Instruction::pmaddwd>(tile, row_of, b, panel.passes, panel.ahead);
    } else if (instruction == Instruction::vpdpwssd) {
      add_words<Instruction::vpdpwssd>(tile, row_of, b, panel.passes, panel.ahead);
    } else if (instruction == Instruction::vdpbf16ps) {
      add_words<Instruction::vdpbf16ps>(tile, row_of, b, panel.passes, panel.ahead);
    } else {
      // A's bytes are unsigned, and so stand for their distance from a zero point.
      tile.each([&](V& sum, int r, int v) LEGATO_INLINE {
        sum = hn::BitCast(d, hn::Mul(hn::BitCast(di, hn::Load(d, panel.b + (kVectors + v) * kLanes)),
                                     hn::Set(di, -static_cast<int>(scaled[r].offset))));
      });
      add_words<Instruction::vpdpbusd>(tile, row_of, b, panel.passes, panel.ahead);
    }
    if (!kMayHaveDots || instruction != Instruction::vdpbf16ps)
      tile.each([](V& sum, int, int) LEGATO_INLINE { sum = hn::ConvertTo(d, hn::BitCast(di, sum)); });
    finish_chunk(tile, panel, rows, scaled, panel.b);
  }
};

/// Up to a vector's worth of rows, within one chunk.
struct RowGroup {
  Taps taps;
  Range chunk;
  const Row* rows;
  Index count;
  const float* factors;

  /// Calls `visit(first, how many)` for a few rows at a time, which share their loops and the loads of the factors.
  template <class Visit>
  HWY_INLINE void in_fours(const Visit& visit) const {
    Index r = 0;
    for (; r + 4 <= count; r += 4) visit(r, std::integral_constant<int, 4>());
    for (; r < count; ++r) visit(r, std::integral_constant<int, 1>());
  }

  /// Lane r combines the terms of row r, and zero.
  template <class Op, class Term>
  HWY_INLINE V combine(const Term& term) const {
    V lines[kLanes];
    lines[0] = hn::Zero(d);
    in_fours([&](Index first, auto some) LEGATO_INLINE {
      Tile<some, 1> tile;
      tile.each([](V& line, int, int) LEGATO_INLINE { line = hn::Zero(d); });
      for_each_run(taps, Index{0}, chunk, [&](Index from, Index start, Index length) LEGATO_INLINE {
        for_each_vector(length, [&](Index k, auto lanes) LEGATO_INLINE {
          const V factor = hn::LoadU(d, factors + start + k);
          tile.each([&](V& line, int r, int) LEGATO_INLINE {
            line = term(line, hn::Mul(lanes.load(rows[first + r].a + from + k), factor));
          });
        });
      });
      tile.each([&](V line, int r, int) LEGATO_INLINE { lines[first + r] = line; });
    });
    return fold<Op, kLanes>(lines, count);
  }

  /// Writes `convert(row, x, y)` for each two vectors of a row. The last may pass the row's end.
  template <class T, class Convert>
  HWY_INLINE void narrow(bool has_gaps, Rows<float> to, const Convert& convert) const {
    constexpr hn::FixedTag<T, 2 * kLanes> dn;
    const V zero = hn::Zero(d);
    for (Index r = 0; has_gaps && r < count; ++r)
      for (Index k = 0; k < chunk.size(); k += 2 * kLanes)
        hn::StoreU(convert(r, zero, zero), dn, reinterpret_cast<T*>(to[r]) + k);
    in_fours([&](Index first, auto some) LEGATO_INLINE {
      constexpr int kSome = some;
      const float* a[kSome];
      for (int r = 0; r < some; ++r) a[r] = rows[first + r].a;
      const float* const weights = factors;
      for_each_run(taps, Index{0}, chunk, [&](Index from, Index start, Index length) LEGATO_INLINE {
        const auto write = [&](Index k, const auto& low, const auto& high) LEGATO_INLINE {
          const V lower = hn::LoadU(d, weights + start + k);
          const V upper = hn::LoadU(d, weights + start + k + kLanes);
          HWY_UNROLL(4)
          for (int r = 0; r < kSome; ++r) {
            const float* x = a[r] + from + k;
            hn::StoreU(convert(first + r, hn::Mul(low.load(x), lower), hn::Mul(high.load(x + kLanes), upper)), dn,
                       reinterpret_cast<T*>(to[first + r]) + start + k);
          }
        };
        Index k = 0;
        for (; k + 2 * kLanes <= length; k += 2 * kLanes) write(k, Whole(), Whole());
        if (k < length) write(k, Part{HWY_MIN(kLanes, length - k)}, Part{HWY_MAX(0, length - k - kLanes)});
      });
    });
  }
};

/// For a row whose squares f32 cannot sum. It is infinite or NaN if an element is.
HWY_NOINLINE float careful_step(const RowGroup& group, Index r) {
  double sum = 0;
  for_each_run(group.taps, group.rows[r].a, group.chunk,
               [&](const float* from, Index start, Index length) LEGATO_INLINE {
                 for (Index k = 0; k < length; ++k) {
                   const double x = from[k] * group.factors[start + k];
                   sum += x * x;
                 }
               });
  return static_cast<float>(std::sqrt(sum) / DotsParams::kRowNorm);
}

HWY_INLINE void prepare(const RowGroup& group, Arithmetic arithmetic, bool has_gaps, Rows<float> to, Scaled* scaled) {
  if (!kMayHaveDots || arithmetic == Arithmetic::int16) {
    const V squares = group.combine<Sum>([](V sum, V x) LEGATO_INLINE { return hn::MulAdd(x, x, sum); });
    PerLine steps(hn::Mul(hn::Sqrt(squares), hn::Set(d, 1 / DotsParams::kRowNorm)));
    const auto is_usual = hn::And(hn::Gt(squares, hn::Set(d, 1e-25F)), hn::Lt(squares, hn::Set(d, kInfinity)));
    for (Index r = 0; HWY_UNLIKELY(!hn::AllTrue(d, is_usual)) && r < group.count; ++r)
      if (PerLine(hn::IfThenElseZero(is_usual, squares)).values[r] == 0) steps.values[r] = careful_step(group, r);
    const PerLine factors(inverse_or_zero(hn::Load(d, steps.values)));
    group.narrow<std::uint16_t>(has_gaps, to, [&](Index r, V x, V y) LEGATO_INLINE {
      const auto rounded = [&](V own) LEGATO_INLINE {
        return hn::BitCast(dw, hn::MulAdd(own, factors[r], hn::Set(d, kRounder)));
      };
      return hn::ConcatEven(dw, rounded(y), rounded(x));
    });
    for (Index r = 0; r < group.count; ++r) scaled[r] = {to[r], 0, steps.values[r]};
  } else if (arithmetic == Arithmetic::int8) {
    const V high = group.combine<Extreme<true>>([](V most, V x) LEGATO_INLINE { return max_or_nan(x, most); });
    const V low = group.combine<Extreme<false>>([](V least, V x) LEGATO_INLINE { return hn::Min(x, least); });
    const V unit = hn::Set(d, 1.0F / 255);
    const V step = hn::NegMulAdd(low, unit, hn::Mul(high, unit));
    const PerLine steps(step);
    const PerLine factors(inverse_or_zero(step));
    const PerLine zeros(
        hn::IfThenElseZero(hn::IsFinite(step), hn::Round(hn::Mul(hn::Neg(low), inverse_or_zero(step)))));
    group.narrow<std::uint8_t>(has_gaps, to, [&](Index r, V x, V y) LEGATO_INLINE {
      const auto rounded = [&](V own) LEGATO_INLINE { return hn::NearestInt(hn::MulAdd(own, factors[r], zeros[r])); };
      return hn::DemoteTo(hn::Rebind<std::uint8_t, decltype(dw)>(),
                          hn::OrderedDemote2To(hn::RebindToSigned<decltype(dw)>(), rounded(x), rounded(y)));
    });
    for (Index r = 0; r < group.count; ++r) scaled[r] = {to[r], zeros.values[r], steps.values[r]};
  } else {
    group.narrow<std::uint16_t>(has_gaps, to, [&](Index, [[maybe_unused]] V x, [[maybe_unused]] V y) LEGATO_INLINE {
      auto both = hn::Zero(dw);
#if HWY_TARGET == HWY_AVX3
      asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both.raw) : "v"(x.raw), "v"(y.raw));
#endif
      return both;
    });
    for (Index r = 0; r < group.count; ++r) scaled[r] = {to[r], 0, 1};
  }
}

void compute_block(const DotsParams& p, const Memory& memory, const Layout& layout, Instruction instruction,
                   const Block& block) {
  Scaled scaled[ProductParams::kMostBlockRows];
  const Index terms = layout.words * layout.group;
  for (Index chunk = 0; chunk < layout.chunks; ++chunk) {
    const float* factors = block.b + chunk * layout.chunk_size;
    const Range depth{chunk * terms, (chunk + 1) * terms};
    const bool has_gaps = p.depth < p.packed_rows || depth.end > p.packed_rows;
    for (Index first = 0; first < block.count; first += kLanes) {
      prepare({memory[p.taps], depth, block.rows + first, HWY_MIN(kLanes, block.count - first), factors}, p.arithmetic,
              has_gaps, {memory.temporary + first * layout.row_size(), layout.row_size()}, scaled + first);
    }
    ChunkPanel panel{block, p.epilogue, layout.words, 0, chunk == 0, chunk + 1 == layout.chunks};
    for_each_panel(panel, factors + layout.factors, layout, fetch_step(block.count), [&](Index vectors) LEGATO_INLINE {
      for (Index r = 0, taken = 0; r < block.count; r += taken) {
        taken = tile_rows(block.count - r, max_rows(static_cast<int>(vectors)));
        kWordTiles<Tiles>[vectors - 1][taken - 1](panel, block.rows + r, scaled + r, instruction);
      }
    });
  }
}

}  // namespace

void run(const DotsParams& p, const Memory& memory) {
  const bool has_dots = kMayHaveDots && has_dots_of(p.arithmetic);
  if (!has_dots && p.arithmetic != Arithmetic::int16) lacks_dots();
  const Instruction instruction = !has_dots                           ? Instruction::pmaddwd
                                  : p.arithmetic == Arithmetic::int16 ? Instruction::vpdpwssd
                                  : p.arithmetic == Arithmetic::int8  ? Instruction::vpdpbusd
                                                                      : Instruction::vdpbf16ps;
  const Layout layout(p.packed_rows, (p.columns + kLanes - 1) / kLanes * kLanes, p.arithmetic);
  for_each_block(p, memory,
                 [&](const Block& block) LEGATO_INLINE { compute_block(p, memory, layout, instruction, block); });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
