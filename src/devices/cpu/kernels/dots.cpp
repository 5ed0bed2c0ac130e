// See `DotsParams`.
#include <algorithm>
#include <cmath>

#include "devices/cpu/kernels/chunks.hpp"
#include "devices/cpu/kernels/lines.hpp"
#include "devices/cpu/kernels/words.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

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

  template <class Lanes>
  HWY_INLINE V weighted(Lanes lanes, const float* run, Index start, Index k) const {
    return hn::Mul(lanes.load(run + k), hn::LoadU(d, factors + start + k));
  }

  /// Lane r combines the terms of row r, and zero.
  template <class Op, class Term>
  HWY_INLINE V combine(const Term& term) const {
    V lines[kLanes];
    lines[0] = hn::Zero(d);
    for (Index r = 0; r < count; ++r) {
      V even = hn::Zero(d);
      V odd = even;
      for_each_run(taps, rows[r].a, chunk, [&](const float* from, Index start, Index length) LEGATO_INLINE {
        Index k = 0;
        for (; k + 2 * kLanes <= length; k += 2 * kLanes) {
          even = term(even, weighted(Whole(), from, start, k));
          odd = term(odd, weighted(Whole(), from, start, k + kLanes));
        }
        for_each_vector(length - k, [&](Index i, auto lanes)
                                        LEGATO_INLINE { even = term(even, weighted(lanes, from, start, k + i)); });
      });
      lines[r] = Op::combine(even, odd);
    }
    return fold<Op, kLanes>(lines, count);
  }

  /// Writes `convert(x)` for each vector of a row. Its last may pass the row's end.
  template <class T, class Convert>
  HWY_INLINE void narrow(Index r, bool has_gaps, float* to, const Convert& convert) const {
    constexpr hn::Rebind<T, D> dn;
    auto* elements = reinterpret_cast<T*>(to);
    for (Index k = 0; has_gaps && k < chunk.size(); k += kLanes)
      hn::StoreU(hn::DemoteTo(dn, convert(hn::Zero(d))), dn, elements + k);
    for_each_run(taps, rows[r].a, chunk, [&](const float* from, Index start, Index length) LEGATO_INLINE {
      for_each_vector(length, [&](Index k, auto lanes) LEGATO_INLINE {
        hn::StoreU(hn::DemoteTo(dn, convert(weighted(lanes, from, start, k))), dn, elements + start + k);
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

/// A step that is not finite makes NaNs of the row's results, and one below the smallest number makes zeros.
HWY_INLINE V inverse_of(V steps) {
  return hn::IfThenElseZero(hn::Gt(steps, hn::Zero(d)), hn::Div(hn::Set(d, 1.0F), steps));
}

HWY_INLINE void prepare(const RowGroup& group, Arithmetic arithmetic, bool has_gaps, Rows<float> to, Scaled* scaled) {
  if (!kMayHaveDots || arithmetic == Arithmetic::int16) {
    const V squares = group.combine<Sum>([](V sum, V x) LEGATO_INLINE { return hn::MulAdd(x, x, sum); });
    PerLine steps(hn::Mul(hn::Sqrt(squares), hn::Set(d, 1 / DotsParams::kRowNorm)));
    const auto is_usual = hn::And(hn::Gt(squares, hn::Set(d, 1e-25F)), hn::Lt(squares, hn::Set(d, kInfinity)));
    for (Index r = 0; HWY_UNLIKELY(!hn::AllTrue(d, is_usual)) && r < group.count; ++r)
      if (PerLine(hn::IfThenElseZero(is_usual, squares)).values[r] == 0) steps.values[r] = careful_step(group, r);
    const PerLine factors(inverse_of(hn::Load(d, steps.values)));
    for (Index r = 0; r < group.count; ++r) {
      group.narrow<std::int16_t>(
          r, has_gaps, to[r], [factor = factors[r]](V x) LEGATO_INLINE { return hn::NearestInt(hn::Mul(x, factor)); });
      scaled[r] = {to[r], 0, steps.values[r]};
    }
  } else if (arithmetic == Arithmetic::int8) {
    const V high = group.combine<Extreme<true>>([](V most, V x) LEGATO_INLINE { return max_or_nan(x, most); });
    const V low = group.combine<Extreme<false>>([](V least, V x) LEGATO_INLINE { return hn::Min(x, least); });
    const V unit = hn::Set(d, 1.0F / 255);
    const V step = hn::NegMulAdd(low, unit, hn::Mul(high, unit));
    const PerLine steps(step);
    const PerLine factors(inverse_of(step));
    const PerLine zeros(hn::IfThenElseZero(hn::IsFinite(step), hn::Round(hn::Mul(hn::Neg(low), inverse_of(step)))));
    for (Index r = 0; r < group.count; ++r) {
      group.narrow<std::uint8_t>(r, has_gaps, to[r], [factor = factors[r], zero = zeros[r]](V x) LEGATO_INLINE {
        return hn::NearestInt(hn::MulAdd(x, factor, zero));
      });
      scaled[r] = {to[r], zeros.values[r], steps.values[r]};
    }
  } else {
    for (Index r = 0; r < group.count; ++r) {
      group.narrow<hwy::bfloat16_t>(r, has_gaps, to[r], [](V x) LEGATO_INLINE { return x; });
      scaled[r] = {to[r], 0, 1};
    }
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
