#pragma once

#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

/// For an operand that a step may lack, since C++ allows no arithmetic on null.
template <class T>
HWY_INLINE T* past(T* first, Index count) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(first) + count * sizeof(T));
}

/// The last of an epilogue. `slope` is that of the tile's first column, and `vector_stride` that of its vectors.
template <int kRows, int kVectors>
HWY_INLINE void activate(Tile<kRows, kVectors>& tile, const Epilogue& epilogue, const float* slope,
                         Index vector_stride = kLanes) {
  if (slope)
    tile.each([&](V& sum, int, int v) LEGATO_INLINE { sum = leaky(sum, hn::LoadU(d, slope + v * vector_stride)); });
  if (epilogue.low > -kInfinity) {
    const V low = hn::Set(d, epilogue.low);
    tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = at_least(sum, low); });
  }
  if (epilogue.high < kInfinity) {
    const V high = hn::Set(d, epilogue.high);
    tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = at_most(sum, high); });
  }
}

/// Added to a small number, it leaves the nearest integer in the last bits.
constexpr float kRounder = 0x1.8p23F;

/// A step that is not finite makes NaNs of what it scales, and one below the smallest number makes zeros.
HWY_INLINE V inverse_or_zero(V steps) {
  return hn::IfThenElseZero(hn::Gt(steps, hn::Zero(d)), hn::Div(hn::Set(d, 1.0F), steps));
}

/// The levels of numbers that have had `kRounder` added, and are in range.
HWY_INLINE auto as_levels(V rounded, hn::Vec<decltype(di)> zero) {
  return hn::TruncateTo(hn::Rebind<std::uint8_t, D>(),
                        hn::BitCast(hn::RebindToUnsigned<D>(), hn::Add(hn::BitCast(di, rounded), zero)));
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
