#include "graph/ops/pointwise.hpp"

#include <cmath>
#include <cstring>
#include <numbers>

#include "graph/elements.hpp"

namespace legato::op {
namespace {

template <class T>
T negated(T x) {
  return wrapping_multiply(x, static_cast<T>(-1));
}

template <class T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) {
    if (base == 1 || base == static_cast<T>(-1)) return exponent % 2 == 0 ? 1 : base;
    return 0;
  }
  T result = 1;
  for (; exponent != 0; exponent /= 2, base = wrapping_multiply(base, base))
    if (exponent % 2 != 0) result = wrapping_multiply(result, base);
  return result;
}

template <class T>
T apply_to_integer(Unary::Kind kind, T x) {
  const bool negative = std::cmp_less(x, 0);
  if (kind == Unary::neg || (kind == Unary::abs && negative)) return negated(x);
  if (kind == Unary::sign) return negative ? static_cast<T>(-1) : static_cast<T>(x != 0);
  return x;
}

template <class T>
T divide(Binary::Kind kind, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return kind == Binary::div ? a / b : std::fmod(a, b);
  } else {
    require(b != 0, "an integer is divided by zero");
    if (std::cmp_equal(b, -1)) return kind == Binary::div ? negated(a) : 0;
    return kind == Binary::div ? a / b : a % b;
  }
}

template <class T>
T apply_to_bits(Binary::Kind kind, T a, T b) {
  if (kind == Binary::bit_and) return a & b;
  if (kind == Binary::bit_or) return a | b;
  if (kind == Binary::bit_xor) return a ^ b;
  if (static_cast<std::uint64_t>(b) < 64) return kind == Binary::shift_left ? a << b : a >> b;
  return kind == Binary::shift_right && std::cmp_less(a, 0) ? ~T{} : T{};
}

template <class T>
T apply(Binary::Kind kind, T a, T b) {
  switch (kind) {
    case Binary::add: return wrapping_add(a, b);
    case Binary::sub: return wrapping_add(a, negated(b));
    case Binary::mul: return wrapping_multiply(a, b);
    case Binary::div:
    case Binary::remainder: return divide(kind, a, b);
    case Binary::pow:
      if constexpr (std::is_integral_v<T>) return integer_power(a, b);
      else return std::pow(a, b);
    case Binary::min: return a < b || std::isnan(a) ? a : b;
    case Binary::max: return a > b || std::isnan(a) ? a : b;
    case Binary::leaky: return static_cast<double>(a) < 0 ? wrapping_multiply(a, b) : a;
    case Binary::elu: return static_cast<double>(a) < 0 ? static_cast<T>(std::expm1(a) * b) : a;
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

}  // namespace

double Unary::apply(Kind kind, double x) {
  switch (kind) {
    case neg: return -x;
    case abs: return std::abs(x);
    case sign: return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x);
    case floor: return std::floor(x);
    case ceil: return std::ceil(x);
    case round: return std::nearbyint(x);
    case sqrt: return std::sqrt(x);
    case exp: return std::exp(x);
    case expm1: return std::expm1(x);
    case log: return std::log(x);
    case log1p: return std::log1p(x);
    case tanh: return std::tanh(x);
    case sigmoid: return 1 / (1 + std::exp(-x));
    case erf: return std::erf(x);
    case erfc: return std::erfc(x);
    case gelu: return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case sin: return std::sin(x);
    case cos: return std::cos(x);
    case tan: return std::tan(x);
    case asin: return std::asin(x);
    case acos: return std::acos(x);
    case atan: return std::atan(x);
    case sinh: return std::sinh(x);
    case cosh: return std::cosh(x);
    case asinh: return std::asinh(x);
    case acosh: return std::acosh(x);
    case atanh: return std::atanh(x);
  }
  return {};
}

Type Unary::infer(Types inputs) const {
  if (kind > round) require_float(inputs[0]);
  return inputs[0];
}

Tensor Unary::evaluate(Tensors inputs, const Extents& shape) const {
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> x(inputs[0]);
    Elements<T> y(shape);
    for (Index i = 0; i < y.size(); ++i) {
      if constexpr (std::is_integral_v<T>) y[i] = apply_to_integer(kind, x[i]);
      else y[i] = apply(kind, x[i]);
    }
    return y.tensor();
  });
}

Type Binary::infer(Types inputs) const {
  require_same_dtype(inputs[0], inputs[1]);
  if (kind == elu) require_float(inputs[0]);
  require(!is_bitwise() || is_integer(inputs[0].dtype), "{} is not of an integer type", inputs[0]);
  return {compares() ? DType::boolean : inputs[0].dtype, broadcast(inputs[0].shape, inputs[1].shape)};
}

Tensor Binary::evaluate(Tensors inputs, const Extents& shape) const {
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> a(broadcast_to(inputs[0], shape));
    const Elements<T> b(broadcast_to(inputs[1], shape));
    Elements<T> y(shape);
    for (Index i = 0; i < y.size(); ++i) y[i] = op::apply(kind, a[i], b[i]);
    return y.tensor();
  });
}

Type Select::infer(Types inputs) {
  require(inputs[0].dtype == DType::boolean, "the condition is {}, not boolean", inputs[0]);
  require_same_dtype(inputs[1], inputs[2]);
  return {inputs[1].dtype, broadcast(inputs[0].shape, broadcast(inputs[1].shape, inputs[2].shape))};
}

Tensor Select::evaluate(Tensors inputs, const Extents& shape) {
  const Elements<std::uint8_t> condition(broadcast_to(inputs[0], shape));
  const Tensor a = broadcast_to(inputs[1], shape);
  const Tensor b = broadcast_to(inputs[2], shape);
  Tensor y(a.dtype(), shape);
  const std::size_t size = size_of(y.dtype());
  for (Index i = 0; i < condition.size(); ++i)
    std::memcpy(y.data() + i * size, (condition[i] != 0 ? a : b).data() + i * size, size);
  return y;
}

Type BitCast::infer(Types inputs) const {
  require(size_of(to) == size_of(inputs[0].dtype), "the elements of {} and {} differ in size", inputs[0], to);
  return {to, inputs[0].shape};
}

}  // namespace legato::op
