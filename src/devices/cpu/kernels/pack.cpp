// See `PackParams`.
#include "devices/cpu/kernels/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

/// A vector of columns of one chunk. A column that is not finite gets a scale that is not.
void pack_columns(Rows<const float> from, Index rows, Index lanes, Index words, Rows<float> to) {
  const auto row = [&, own = Part{lanes}](Index k)
                       LEGATO_INLINE { return own.keep_or(hn::Zero(d), hn::LoadU(d, from[k])); };
  V largest = hn::Zero(d);
  for (Index k = 0; k < rows; ++k) largest = max_or_nan(largest, hn::Abs(row(k)));
  const V to_unit = inverse_or_zero(largest);
  V squares = hn::Zero(d);
  for (Index k = 0; k < rows; ++k) {
    const V x = hn::Mul(row(k), to_unit);
    squares = hn::MulAdd(x, x, squares);
  }
  const V share =
      hn::Max(hn::Mul(hn::Sqrt(squares), hn::Set(d, 1 / DotsParams::kColumnNorm)), hn::Set(d, 1.0F / INT16_MAX));
  const V step = hn::Mul(largest, share);
  hn::Store(step, d, to[0]);

  const V factor = inverse_or_zero(step);
  const auto rounded = [&](Index k) LEGATO_INLINE {
    return k < rows ? hn::BitCast(di, hn::MulAdd(row(k), factor, hn::Set(d, kRounder))) : hn::Zero(di);
  };
  for (Index word = 0; word < words; ++word) {
    const auto pair = hn::OrAnd(hn::ShiftLeft<16>(rounded(2 * word + 1)), rounded(2 * word), hn::Set(di, UINT16_MAX));
    hn::Store(hn::BitCast(d, pair), d, to[2 + word]);
  }
}

}  // namespace

void run(const PackParams& p, const Memory& memory) {
  const Index vectors = (p.columns + kLanes - 1) / kLanes;
  const DotsParams::Layout layout(p.rows, vectors * kLanes, Arithmetic::int16);
  const Index terms = 2 * layout.words;
  for_each_share(memory, memory[p.matrices], vectors, [&](const Odometer<2>& at, Range own) LEGATO_INLINE {
    for (Index chunk = 0; chunk < layout.chunks; ++chunk) {
      const float* from = memory.at(p.from) + at[0] + chunk * terms * p.stride;
      float* factors = memory.at(p.to) + at[1] + chunk * layout.chunk_size;
      if (own.begin == 0) std::fill_n(factors, layout.factors, 1.0F);
      for (Index column = own.begin * kLanes; column < own.end * kLanes; column += kLanes) {
        const Index panel = column / kPanelWidth * kPanelWidth;
        pack_columns({from + column, p.stride}, HWY_MIN(terms, p.rows - chunk * terms),
                     HWY_MIN(kLanes, p.columns - column), layout.words,
                     {factors + layout.factors + panel * layout.panel_rows + (column - panel),
                      HWY_MIN(kPanelWidth, vectors * kLanes - panel)});
      }
    }
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
