// Stockham's radix-2 transform. Each pass reads two contiguous halves and leaves its results in
// order, so there is no bit reversal, and only the first few passes move anything between lanes.
#include <bit>

#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

struct Planes {
  const float* real;
  const float* imaginary;  ///< Null for zeros.
};

/// Calls `write(i, plane, sum, turned difference)` for each vector of butterflies. `twiddle(table, i)` gives their
/// factors.
template <class Twiddle, class Write>
HWY_INLINE void butterflies(Planes x, const float* twiddles, Index half, const Twiddle& twiddle, const Write& write) {
  for (Index i = 0; i < half; i += kLanes) {
    const V a = hn::LoadU(d, x.real + i);
    const V b = hn::LoadU(d, x.real + half + i);
    const V ai = x.imaginary ? hn::LoadU(d, x.imaginary + i) : hn::Zero(d);
    const V bi = x.imaginary ? hn::LoadU(d, x.imaginary + half + i) : hn::Zero(d);
    const V cosine = twiddle(twiddles, i);
    const V sine = twiddle(twiddles + half, i);
    const V real = hn::Sub(a, b);
    const V imaginary = hn::Sub(ai, bi);
    write(i, 0, hn::Add(a, b), hn::NegMulAdd(imaginary, sine, hn::Mul(real, cosine)));
    write(i, 2 * half, hn::Add(ai, bi), hn::MulAdd(imaginary, cosine, hn::Mul(real, sine)));
  }
}

/// Sums and differences take turns in runs of `run`, which is less than a vector.
HWY_INLINE void pass_within_vectors(Planes x, float* y, const float* twiddles, Index half, int run) {
  const auto lane = hn::Iota(di, 0);
  const auto starts = hn::IndicesFromVec(d, hn::And(lane, hn::Set(di, -run)));
  const auto within = hn::Or(hn::And(hn::ShiftRight<1>(lane), hn::Set(di, -run)), hn::And(lane, hn::Set(di, run - 1)));
  const auto sources = hn::Add(within, hn::IfThenElseZero(hn::TestBit(lane, hn::Set(di, run)), hn::Set(di, kLanes)));
  const auto low = hn::IndicesFromVec(d, sources);
  const auto high = hn::IndicesFromVec(d, hn::Add(sources, hn::Set(di, kLanes / 2)));
  butterflies(
      x, twiddles, half,
      [&](const float* table, Index i) LEGATO_INLINE { return hn::TableLookupLanes(hn::LoadU(d, table + i), starts); },
      [&](Index i, Index plane, V sum, V difference) LEGATO_INLINE {
        hn::StoreU(hn::TwoTablesLookupLanes(d, sum, difference, low), d, y + plane + 2 * i);
        hn::StoreU(hn::TwoTablesLookupLanes(d, sum, difference, high), d, y + plane + 2 * i + kLanes);
      });
}

HWY_INLINE void pass_across_vectors(Planes x, float* y, const float* twiddles, Index half, Index run) {
  butterflies(
      x, twiddles, half, [&](const float* table, Index i) LEGATO_INLINE { return hn::Set(d, table[i & -run]); },
      [&](Index i, Index plane, V sum, V difference) LEGATO_INLINE {
        hn::StoreU(sum, d, y + plane + i + (i & -run));
        hn::StoreU(difference, d, y + plane + i + (i & -run) + run);
      });
}

/// Real samples go in as half as many complex ones. This parts the transforms of the even and the odd ones, and joins
/// them into the first half of the spectrum and its middle.
HWY_INLINE void untangle(Planes z, float* y, const float* twiddles, Index half) {
  const V one_half = hn::Set(d, 0.5F);
  for (Index k = 0; k < half; k += kLanes) {
    const auto mirrored = [&](const float* plane) LEGATO_INLINE {
      const V backwards = hn::Reverse(d, hn::LoadU(d, plane + half - k - kLanes + 1));
      return k > 0 ? backwards : hn::IfThenElse(hn::FirstN(d, 1), hn::Set(d, *plane), backwards);
    };
    const V a = hn::LoadU(d, z.real + k);
    const V ai = hn::LoadU(d, z.imaginary + k);
    const V b = mirrored(z.real);
    const V bi = mirrored(z.imaginary);
    const V odd = hn::Add(ai, bi);
    const V odd_i = hn::Sub(b, a);
    const V cosine = hn::LoadU(d, twiddles + k);
    const V sine = hn::LoadU(d, twiddles + half + k);
    hn::StoreU(hn::Mul(one_half, hn::NegMulAdd(odd_i, sine, hn::MulAdd(odd, cosine, hn::Add(a, b)))), d, y + k);
    hn::StoreU(hn::Mul(one_half, hn::MulAdd(odd_i, cosine, hn::MulAdd(odd, sine, hn::Sub(ai, bi)))), d,
               y + 2 * half + k);
  }
  y[half] = z.real[0] - z.imaginary[0];
  y[3 * half] = 0;
}

/// Its passes go to and fro between `y` and `other`, and end in `y`.
HWY_INLINE void transform(Planes x, float* y, float* other, const float* twiddles, Index length) {
  if (std::countr_zero<std::uint64_t>(length) % 2 == 0) std::swap(y, other);
  for (Index run = 1; run < length; run *= 2) {
    if (run < kLanes) pass_within_vectors(x, y, twiddles, length / 2, static_cast<int>(run));
    else pass_across_vectors(x, y, twiddles, length / 2, run);
    x = {y, y + length};
    std::swap(y, other);
  }
}

}  // namespace

void run(const FourierParams& p, const Memory& memory) {
  const float* imaginary = memory.at(p.imaginary);
  const float* twiddles = memory.at(p.twiddles);
  const float* half_twiddles = memory.at(p.half_twiddles);
  const Index length = p.length;
  for_each_share(memory, memory[p.frames], 1, [&](const Odometer<2>& at, Range) LEGATO_INLINE {
    const float* real = memory.at(p.real) + at[0];
    float* y = memory.at(p.to) + at[1];
    float* spare = memory.temporary;
    if (half_twiddles == nullptr)
      return transform({real, imaginary ? imaginary + at[0] : nullptr}, y, spare, twiddles, length);
    const Index half = length / 2;
    for (Index i = 0; i < half; i += kLanes) {
      const V low = hn::LoadU(d, real + 2 * i);
      const V high = hn::LoadU(d, real + 2 * i + kLanes);
      hn::StoreU(hn::ConcatEven(d, high, low), d, y + i);
      hn::StoreU(hn::ConcatOdd(d, high, low), d, y + half + i);
    }
    transform({y, y + half}, spare, spare + length, half_twiddles, half);
    untangle({spare, spare + half}, y, twiddles, half);
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
