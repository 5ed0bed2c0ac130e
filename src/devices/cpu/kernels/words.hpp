// Tiles whose terms are 32-bit words of two or four narrow numbers.
#pragma once

#include "devices/cpu/kernels/blocks.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

/// Highway has the last three only in targets that need much else besides, and that would each be a copy of all
/// kernels.
enum class Instruction : std::uint8_t { pmaddwd, vpdpwssd, vpdpbusd, vdpbf16ps };
constexpr bool kMayHaveDots = HWY_TARGET == HWY_AVX3;

/// Words travel as floats, and so do sums that are integers.
template <Instruction kInstruction>
HWY_INLINE V add_dots(V sum, V a, V b) {
  if constexpr (kInstruction == Instruction::pmaddwd) {
    constexpr hn::Repartition<std::int16_t, D> pairs;
    return held(hn::BitCast(
        d, hn::Add(hn::BitCast(di, sum), hn::WidenMulPairwiseAdd(di, hn::BitCast(pairs, a), hn::BitCast(pairs, b)))));
  }
#if HWY_TARGET == HWY_AVX3
  if constexpr (kInstruction == Instruction::vpdpwssd)
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (kInstruction == Instruction::vpdpbusd)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  if constexpr (kInstruction == Instruction::vdpbf16ps)
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#endif
  return sum;
}

/// As many as leave registers for a row of B, a word of A and their product.
constexpr int max_rows(int vectors) { return HWY_MIN(8, (kRegisters - vectors - 2) / vectors); }

template <Instruction kInstruction, int kRows, int kVectors, class Start>
HWY_INLINE void add_words(Tile<kRows, kVectors>& tile, const Start& row_of, const float* b, Index words,
                          Ahead& fetched) {
  constexpr Index kWidth = kVectors * kLanes;
  const float* a[kRows];
  HWY_UNROLL(8)
  for (int r = 0; r < kRows; ++r) a[r] = row_of(r);
  Ahead ahead = fetched;
  for (Index k = 0; k < words; ++k, b += kWidth) {
    if constexpr (kRows == 1) tile.fetch_for_one_row(b, 0);
    else ahead.fetch();
    V row[kVectors];
    HWY_UNROLL(8)
    for (int v = 0; v < kVectors; ++v) row[v] = hn::Load(d, b + v * kLanes);
    tile.each([&](V& sum, int r, int v)
                  LEGATO_INLINE { sum = add_dots<kInstruction>(sum, hn::Set(d, a[r][k]), row[v]); });
  }
  fetched = ahead;
}

/// `Family::compute<rows, vectors>` for every tile, by its vectors and then its rows, less one.
template <class Family>
constexpr auto kWordTiles = []<int... kVectors>(std::integer_sequence<int, kVectors...>) {
  const auto by_rows = []<int kOwn, int... kRows>(std::integral_constant<int, kOwn>,
                                                  std::integer_sequence<int, kRows...>) {
    return std::array<decltype(&Family::template compute<1, 1>), 8>{&Family::template compute<kRows + 1, kOwn>...};
  };
  return std::array{by_rows(std::integral_constant<int, kVectors + 1>(),
                            std::make_integer_sequence<int, max_rows(kVectors + 1)>())...};
}(std::make_integer_sequence<int, kPanelVectors>());

/// How far the tiles of a block move on, at each word, to have fetched the next panel between them.
HWY_INLINE Index fetch_step(Index rows) {
  constexpr Index kRowBytes = kPanelWidth * sizeof(float);
  return HWY_MIN(kRowBytes, kRowBytes * max_rows(kPanelVectors) / rows + 1);
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
