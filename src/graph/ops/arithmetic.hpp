// What the operators do to single numbers. The reference does it in 64 bits, and a GPU in its own types.
#pragma once

#include <cmath>
#include <numbers>

#include "graph/ops/recurrent.hpp"
#include "graph/ops/reductions.hpp"

#ifdef __CUDACC__
#define LEGATO_PORTABLE __host__ __device__ inline
#else
#define LEGATO_PORTABLE inline
#endif

namespace legato::op {

/// Integer sums and products wrap.
template <class T>
LEGATO_PORTABLE T wrapping_add(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<std::uint64_t>(a) + b);
  else return a + b;
}
template <class T>
LEGATO_PORTABLE T wrapping_multiply(T a, T b) {
  if constexpr (std::is_integral_v<T>) return static_cast<T>(static_cast<std::uint64_t>(a) * b);
  else return a * b;
}

template <class T>
LEGATO_PORTABLE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  else return false;
}
template <class T>
LEGATO_PORTABLE bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  else return false;
}

template <class T>
LEGATO_PORTABLE T negated(T x) {
  return wrapping_multiply(x, static_cast<T>(-1));
}

template <class T>
LEGATO_PORTABLE T integer_power(T base, T exponent) {
  if (is_negative(exponent)) {
    if (base == 1 || base == static_cast<T>(-1)) return exponent % 2 == 0 ? 1 : base;
    return 0;
  }
  T result = 1;
  for (; exponent != 0; exponent /= 2, base = wrapping_multiply(base, base))
    if (exponent % 2 != 0) result = wrapping_multiply(result, base);
  return result;
}

template <std::integral T>
LEGATO_PORTABLE T apply(Unary::Kind kind, T x) {
  const bool negative = is_negative(x);
  if (kind == Unary::neg || (kind == Unary::abs && negative)) return negated(x);
  if (kind == Unary::sign) return negative ? static_cast<T>(-1) : static_cast<T>(x != 0);
  return x;
}

/// An integer's divisor must not be 0.
template <class T>
LEGATO_PORTABLE T divide(Binary::Kind kind, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return kind == Binary::div ? a / b : std::fmod(a, b);
  } else {
    if (std::cmp_equal(b, -1)) return kind == Binary::div ? negated(a) : 0;
    return kind == Binary::div ? a / b : a % b;
  }
}

template <class T>
LEGATO_PORTABLE T apply_to_bits(Binary::Kind kind, T a, T b) {
  if (kind == Binary::bit_and) return a & b;
  if (kind == Binary::bit_or) return a | b;
  if (kind == Binary::bit_xor) return a ^ b;
  if (static_cast<std::uint64_t>(b) < 64) return kind == Binary::shift_left ? a << b : a >> b;
  return kind == Binary::shift_right && is_negative(a) ? ~T{} : T{};
}

template <class T>
LEGATO_PORTABLE T apply(Binary::Kind kind, T a, T b) {
  switch (kind) {
    case Binary::add: return wrapping_add(a, b);
    case Binary::sub: return wrapping_add(a, negated(b));
    case Binary::mul: return wrapping_multiply(a, b);
    case Binary::div:
    case Binary::remainder: return divide(kind, a, b);
    case Binary::pow:
      if constexpr (std::is_integral_v<T>) return integer_power(a, b);
      else return std::pow(a, b);
    case Binary::min: return a < b || is_nan(a) ? a : b;
    case Binary::max: return a > b || is_nan(a) ? a : b;
    case Binary::leaky: return is_negative(a) ? wrapping_multiply(a, b) : a;
    case Binary::elu:
      if constexpr (std::is_floating_point_v<T>) return a < 0 ? std::expm1(a) * b : a;
      else break;
    case Binary::bit_and:
    case Binary::bit_or:
    case Binary::bit_xor:
    case Binary::shift_left:
    case Binary::shift_right:
      if constexpr (std::is_integral_v<T>) return apply_to_bits(kind, a, b);
      else break;
    case Binary::equal: return a == b;
    case Binary::less: return a < b;
    case Binary::less_equal: return a <= b;
  }
  return {};
}

template <std::floating_point T>
LEGATO_PORTABLE T apply(Unary::Kind kind, T x) {
  switch (kind) {
    case Unary::neg: return -x;
    case Unary::abs: return std::abs(x);
    case Unary::sign: return x == 0 || std::isnan(x) ? x : std::copysign(T{1}, x);
    case Unary::floor: return std::floor(x);
    case Unary::ceil: return std::ceil(x);
    case Unary::round: return std::nearbyint(x);
    case Unary::sqrt: return std::sqrt(x);
    case Unary::exp: return std::exp(x);
    case Unary::expm1: return std::expm1(x);
    case Unary::log: return std::log(x);
    case Unary::log1p: return std::log1p(x);
    case Unary::tanh: return std::tanh(x);
    case Unary::sigmoid: return 1 / (1 + std::exp(-x));
    case Unary::erf: return std::erf(x);
    case Unary::erfc: return std::erfc(x);
    case Unary::gelu: return x * std::erfc(-x / std::numbers::sqrt2_v<T>) / 2;
    case Unary::softplus: return (x < 0 ? 0 : x) + std::log1p(std::exp(-std::abs(x)));
    case Unary::sin: return std::sin(x);
    case Unary::cos: return std::cos(x);
    case Unary::tan: return std::tan(x);
    case Unary::asin: return std::asin(x);
    case Unary::acos: return std::acos(x);
    case Unary::atan: return std::atan(x);
    case Unary::sinh: return std::sinh(x);
    case Unary::cosh: return std::cosh(x);
    case Unary::asinh: return std::asinh(x);
    case Unary::acosh: return std::acosh(x);
    case Unary::atanh: return std::atanh(x);
  }
  return {};
}

template <class T>
LEGATO_PORTABLE T apply(const Recurrent::Activation& f, T x) {
  using Activation = Recurrent::Activation;
  switch (f.kind) {
    case Activation::sigmoid: return apply(Unary::sigmoid, x);
    case Activation::tanh: return std::tanh(x);
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::softsign: return x / (1 + std::abs(x));
    case Activation::softplus: return apply(Unary::softplus, x);
    case Activation::leaky_relu: return x < 0 ? f.alpha * x : x;
    case Activation::thresholded_relu: return x < f.alpha ? 0 : x;
    case Activation::elu: return x < 0 ? f.alpha * std::expm1(x) : x;
    case Activation::hard_sigmoid: return std::clamp(f.alpha * x + f.beta, T{0}, T{1});
    case Activation::affine: return f.alpha * x + f.beta;
    case Activation::scaled_tanh: return f.alpha * std::tanh(f.beta * x);
  }
  return {};
}

/// One step of a reduction.
template <class T>
LEGATO_PORTABLE T combine(Reduce::Kind kind, T total, T value) {
  if (kind == Reduce::sum) return wrapping_add(total, value);
  if (kind == Reduce::product) return wrapping_multiply(total, value);
  return is_nan(value) || (kind == Reduce::min ? value < total : value > total) ? value : total;
}

}  // namespace legato::op
