// The vector math, right over the whole f32 range, NaN and infinities included. Callers flush denormals, so those
// count as zero going in and coming out. A lane's result never depends on its neighbours.
//
// Error bounds are in units in the last place (ulp). All but those of pow, gelu and exp2_of_negative come from trying
// every f32 on every target; tests/math_test.cpp checks a sample. tools/fit_math.py prints the coefficients.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>

#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE::math {
namespace detail {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kMantissaBits = 23;

// Adding this rounds to an integer and leaves that integer in the sum's low bits, sooner than a conversion would.
constexpr float kRounder = 0x1.8p23f;
// The same, with the exponent's bias added to the low bits.
constexpr float kBiasedRounder = kRounder + 127;

HWY_INLINE V splat(float value) { return hn::Set(d, value); }

HWY_INLINE V at_most(V x, float high) { return HWY_NAMESPACE::at_most(x, splat(high)); }
HWY_INLINE V clamp(V x, float low, float high) { return at_least(at_most(x, high), splat(low)); }

HWY_INLINE V sign_bit(V x) { return hn::And(x, hn::SignBit(d)); }

// c0 + c1 x + c2 x^2 + ..., by Estrin's scheme: pairs of terms make a polynomial in x^2 of half the length, so the
// chain of dependent operations grows with the logarithm of the degree.
template <size_t N>
HWY_INLINE V estrin(V x, const V (&terms)[N]) {
  if constexpr (N == 1) {
    return terms[0];
  } else {
    V pairs[(N + 1) / 2];
    HWY_UNROLL(8)
    for (size_t i = 0; i < N / 2; ++i) pairs[i] = hn::MulAdd(terms[2 * i + 1], x, terms[2 * i]);
    if constexpr (N % 2 == 1) pairs[N / 2] = terms[N - 1];
    return estrin(hn::Mul(x, x), pairs);
  }
}

template <class... Floats>
HWY_INLINE V polynomial(V x, Floats... lowest_power_first) {
  const V terms[] = {splat(lowest_power_first)...};
  return estrin(x, terms);
}

// The same in fewer operations, for loops that are long enough to hide their latency.
template <class... Floats>
HWY_INLINE V horner(V x, float lowest, Floats... higher) {
  if constexpr (sizeof...(higher) == 0) return splat(lowest);
  else return hn::MulAdd(horner(x, higher...), x, splat(lowest));
}

// x = n ln 2 + r, with n an integer and |r| <= ln 2 / 2.
struct Octaves {
  V biased_n;  // n + kBiasedRounder
  V n;
  V r;
};

// With `Precise` false, one step fewer is taken where the target allows, at a cost of |x| / 22 ulp in e^x.
template <bool Precise = true>
HWY_INLINE Octaves split_octaves(V x) {
  const V biased_n = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kBiasedRounder));
  const V n = hn::Sub(biased_n, splat(kBiasedRounder));
  if constexpr (HWY_NATIVE_FMA && !Precise) {
    return {biased_n, n, hn::NegMulAdd(n, splat(std::numbers::ln2_v<float>), x)};
  } else {
    constexpr float kHead = 355.0f / 512;  // so few bits that its product with n is exact
    constexpr auto kTail = static_cast<float>(std::numbers::ln2 - kHead);
    return {biased_n, n, hn::NegMulAdd(n, splat(kTail), hn::NegMulAdd(n, splat(kHead), x))};
  }
}

// 2^n for n in [-126, 127], and 0 for n = -127.
HWY_INLINE V power_of_two(V biased_n) {
  return hn::BitCast(d, hn::ShiftLeft<kMantissaBits>(hn::BitCast(di, biased_n)));
}

// 2^128 is not a float although e^x may still be one, so 2^n comes as a product: `excess` is 2 there and otherwise 1.
struct Scale {
  V power;
  V excess;
};

HWY_INLINE Scale scale_of(const Octaves& x) {
  return {power_of_two(at_most(x.biased_n, kBiasedRounder + 127)), hn::Max(hn::Sub(x.n, splat(126)), splat(1))};
}

// e^x is 0 at the first and infinite at the second, and n stays in [-127, 128] between them.
constexpr float kExpLowest = -88;
constexpr float kExpHighest = 89;

// The e of x = 2^e m. It also carries the special results of log: -inf for 0, +inf for +inf, otherwise NaN.
HWY_INLINE V log_exponent(V x, [[maybe_unused]] V m) {
#if HWY_TARGET <= HWY_AVX3
  const V e = hn::Sub(hn::GetExponent(x), hn::GetExponent(m));
#else
  const V normal = hn::ConvertTo(d, hn::ShiftRight<kMantissaBits>(hn::Sub(hn::BitCast(di, x), hn::BitCast(di, m))));
  const V not_zero = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), normal, x);
  const V e = hn::IfThenElse(hn::Eq(x, hn::Zero(d)), splat(-kInfinity), not_zero);
#endif
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::NaN(d), e);
}

// Three floats of pi / 2 reduce arguments up to here accurately, but only with a fused multiply-add.
constexpr float kLargestReducibleAngle = HWY_NATIVE_FMA ? 0x1p17f : std::numbers::pi_v<float> / 4;

// sin(angle + quarter_turns pi / 2), for angle in [0, kLargestReducibleAngle].
HWY_INLINE V turned_sin(V angle, float quarter_turns) {
  const V rounder = splat(kRounder + quarter_turns);
  const V rounded = hn::MulAdd(angle, splat(2 * std::numbers::inv_pi_v<float>), rounder);
  const V n = hn::Sub(rounded, rounder);
  V r = hn::NegMulAdd(n, splat(1.5707964f), angle);
  r = hn::NegMulAdd(n, splat(-4.371139e-08f), r);
  r = hn::NegMulAdd(n, splat(-1.7151245e-15f), r);

  const V square = hn::Mul(r, r);
  const V sine = hn::MulAdd(hn::Mul(r, square), polynomial(square, -0.16666654f, 0.008332103f, -0.00019507276f), r);
  const V cosine = hn::MulAdd(square, polynomial(square, -0.49999875f, 0.041655224f, -0.0013584448f), splat(1));

  const auto quadrant = hn::BitCast(di, rounded);
  const V value = hn::IfThenElse(hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(di, 1))), cosine, sine);
  return hn::Xor(value, sign_bit(hn::BitCast(d, hn::ShiftLeft<30>(quadrant))));
}

// Replaces the lanes of `result` whose angle turned_sin cannot reduce.
template <class Function>
HWY_INLINE V redo_large_angles(V x, V result, Function scalar) {
  const auto large = hn::Gt(hn::Abs(x), splat(kLargestReducibleAngle));
  if (HWY_LIKELY(hn::AllFalse(d, large))) return result;
  HWY_ALIGN float lanes[hn::MaxLanes(d)];
  hn::Store(x, d, lanes);
  for (float& lane : lanes) lane = scalar(lane);
  return hn::IfThenElse(large, hn::Load(d, lanes), result);
}

}  // namespace detail

/// Within 3.5 ulp.
HWY_INLINE V exp(V x) {
  using namespace detail;
  const Octaves split = split_octaves(clamp(x, kExpLowest, kExpHighest));
  const V exp_r = polynomial(split.r, 1.0f, 0.9999997f, 0.49999145f, 0.16667642f, 0.041898496f, 0.00829021f);
#if HWY_TARGET <= HWY_AVX3
  return hn::MulByFloorPow2(exp_r, split.n);  // one instruction here, and some twenty elsewhere
#else
  const Scale scale = scale_of(split);
  return hn::Mul(hn::Mul(exp_r, scale.power), scale.excess);
#endif
}

/// 2^x for x <= 0, within 3.5 ulp.
HWY_INLINE V exp2_of_negative(V x) {
  using namespace detail;
  const V t = at_least(x, splat(-127));
  const V biased_n = hn::Add(t, splat(kBiasedRounder));
  const V r = hn::Sub(t, hn::Sub(biased_n, splat(kBiasedRounder)));
  return hn::Mul(horner(r, 1.0f, 0.693147f, 0.24022242f, 0.055507336f, 0.009671513f, 0.0013264727f),
                 power_of_two(biased_n));
}

/// e^x - 1, within 2 ulp.
HWY_INLINE V expm1(V x) {
  using namespace detail;
  const Octaves split = split_octaves(clamp(x, kExpLowest, kExpHighest));
  const V r = split.r;
  const V curve = polynomial(r, 0.49999997f, 0.16666543f, 0.0416672f, 0.008366596f, 0.0013882507f);
  const V expm1_r = hn::MulAdd(hn::Mul(r, r), curve, r);
  const Scale scale = scale_of(split);
  const V result = hn::Mul(hn::MulAdd(expm1_r, scale.power, hn::Sub(scale.power, splat(1))), scale.excess);
  return hn::Or(result, sign_bit(x));  // for -0
}

/// Within 1.5 ulp.
HWY_INLINE V log(V x) {
  using namespace detail;
  // x = 2^e m with m in [sqrt(1/2), sqrt(2)), so that nothing cancels on either side of 1.
  const auto lowest_m = hn::BitCast(di, splat(std::numbers::sqrt2_v<float> / 2));
  const auto above_lowest = hn::And(hn::Sub(hn::BitCast(di, x), lowest_m), hn::Set(di, (1 << kMantissaBits) - 1));
  const V m = hn::BitCast(d, hn::Add(lowest_m, above_lowest));
  const V f = hn::Sub(m, splat(1));
  const V curve = polynomial(f, -0.4999999f, 0.3333395f, -0.25001755f, 0.19962072f, -0.16570508f, 0.14917974f,
                             -0.14307518f, 0.087348364f);
  return hn::MulAdd(log_exponent(x, m), splat(std::numbers::ln2_v<float>), hn::MulAdd(hn::Mul(f, f), curve, f));
}

/// Within 7 ulp, never outside [-1, 1], and exactly +-1 for |x| >= 9.1.
HWY_INLINE V tanh(V x) {
  using namespace detail;
  // Only the square is limited: past the fit the quotient grows with x, and the last clamp makes it exactly +-1.
  const V square = at_most(hn::Mul(x, x), 81);
  const V p = polynomial(square, 1.0f, 0.13383982f, 0.0034989978f, 2.066129e-05f, 1.3419856e-08f);
  const V q = polynomial(square, 1.0f, 0.46717304f, 0.025890213f, 0.0003291041f, 7.8047435e-07f);
  return clamp(hn::Div(hn::Mul(x, p), q), -1, 1);
}

/// 1 / (1 + e^-x), within 6 ulp, never outside [0, 1], exactly 0 for x <= -88 and exactly 1 for x >= 18.
HWY_INLINE V sigmoid(V x) {
  using namespace detail;
  // e^r = (even + odd) / (even - odd), where odd / even = tanh(r / 2). The sigmoid's own division does that one too.
  const Octaves split = split_octaves<false>(clamp(x, kExpLowest, 20));
  const V square = hn::Mul(split.r, split.r);
  const V odd_over_r = polynomial(square, 0.5f, 0.008323374f);
  const V even = polynomial(square, 1.0f, 0.09998002f);
  const V rising = hn::MulAdd(split.r, odd_over_r, even);
  const V falling = hn::NegMulAdd(split.r, odd_over_r, even);
  const V power = power_of_two(split.biased_n);
  return hn::Div(hn::Mul(power, rising), hn::MulAdd(power, rising, falling));
}

/// Within 7 ulp, never outside [-1, 1], and exactly +-1 for |x| >= 4.
HWY_INLINE V erf(V x) {
  using namespace detail;
  const V square = at_most(hn::Mul(x, x), 15);  // saturates as tanh does
  const V p = polynomial(square, 1.1283792f, 0.18821649f, 0.052501727f, 0.0036823968f, 0.0002849255f, 2.0930447e-06f);
  const V q = polynomial(square, 1.0f, 0.50013554f, 0.11324237f, 0.014802272f, 0.0011458333f, 3.853625e-05f);
  return clamp(hn::Div(hn::Mul(x, p), q), -1, 1);
}

/// 1 - erf(x), without the cancellation for large x. Within 12 ulp.
HWY_INLINE V erfc(V x) {
  using namespace detail;
  const V a = at_most(hn::Abs(x), 9.5f);
  const V p = polynomial(a, 1.0f, 1.2312454f, 0.7240206f, 0.22557092f, 0.032016557f);
  const V q = polynomial(a, 1.0f, 2.3596249f, 2.3865652f, 1.3111967f, 0.39984366f, 0.056747057f);
  // a^2 as an exact square of a's leading bits plus a small rest, since exp would magnify its rounding.
  const V head = hn::And(a, hn::BitCast(d, hn::Set(di, -4096)));
  const V rest = hn::Mul(hn::Sub(head, a), hn::Add(head, a));
  const V small_factor = polynomial(rest, 1.0f, 1.0f, 1.0f / 2, 1.0f / 6, 1.0f / 24);
  const V tail = hn::Mul(exp(hn::Neg(hn::Mul(head, head))), hn::Div(hn::Mul(p, small_factor), q));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Sub(splat(2), tail), tail);
}

/// x (1 + erf(x / sqrt 2)) / 2, within 16 + 1.5 x^2 ulp for x > -12.9, below which it soon becomes 0.
HWY_INLINE V gelu(V x) {
  using namespace detail;
  const V a = at_most(hn::Abs(x), 14);
  const V p = horner(a, 0.5f, 0.35940447f, 0.11802128f, 0.016674824f);
  const V q = horner(a, 1.0f, 1.5166817f, 0.9462944f, 0.29561338f, 0.04180326f);
  const V tail =
      hn::Mul(exp2_of_negative(hn::Mul(a, hn::Mul(a, splat(-std::numbers::log2e_v<float> / 2)))), hn::Div(p, q));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(splat(1), tail)));
}

/// log(1 + e^x), within 7 ulp.
HWY_INLINE V softplus(V x) {
  using namespace detail;
  // max(x, 0) + log(1 + u) with u = e^-|x|, which cannot overflow.
  const V u = exp(hn::Or(x, hn::SignBit(d)));
  const V p = polynomial(u, 1.0f, 1.0681324f, 0.23923951f, 0.0034485785f);
  const V q = polynomial(u, 1.0f, 1.5681324f, 0.68997484f, 0.07570214f);
  return hn::MulAdd(u, hn::Div(p, q), hn::ZeroIfNegative(x));
}

/// Within 2 ulp. Slow for |x| > 2^17, or for |x| > pi / 4 on a target with no fused multiply-add.
HWY_INLINE V sin(V x) {
  using namespace detail;
  const V result = hn::Xor(turned_sin(hn::Abs(x), 0), sign_bit(x));
  return redo_large_angles(x, result, [](float angle) { return std::sin(angle); });
}

/// Within 2 ulp. Slow where sin is.
HWY_INLINE V cos(V x) {
  using namespace detail;
  return redo_large_angles(x, turned_sin(hn::Abs(x), 1), [](float angle) { return std::cos(angle); });
}

/// x^y with C's special cases, within 4 + 4 |y ln |x|| ulp. Whole results are not exact: 3^2 may miss 9 by an ulp.
HWY_INLINE V pow(V x, V y) {
  using namespace detail;
  const V base = hn::Abs(x);
  const auto unit_magnitude = hn::Or(hn::Eq(y, hn::Zero(d)), hn::Eq(base, splat(1)));  // even beside inf or NaN
  const V magnitude = exp(hn::IfThenZeroElse(unit_magnitude, hn::Mul(y, log(base))));

  const V half_y = hn::Mul(y, splat(0.5f));
  const auto whole = hn::Eq(hn::Round(y), y);
  const auto odd = hn::AndNot(hn::Eq(hn::Round(half_y), half_y), whole);
  // Not `x < 0`: Clang would merge the two comparisons into a test of the bits, which sees flushed denormals.
  const auto negative = hn::Le(x, splat(-std::numeric_limits<float>::min()));
  const auto finite_negative = hn::And(negative, hn::Gt(x, splat(-kInfinity)));
  const V result = hn::Or(magnitude, hn::IfThenElseZero(odd, sign_bit(x)));
  return hn::IfThenElse(hn::AndNot(whole, finite_negative), hn::NaN(d), result);
}

}  // namespace legato::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();
