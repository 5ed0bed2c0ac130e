#include "graph/ops/sources.hpp"

#include <cmath>
#include <random>

#include "graph/elements.hpp"

namespace legato::op {

Random::Random(Type drawn, std::optional<std::uint64_t> first)
    : type(std::move(drawn)),
      seed(first),
      state(std::make_shared<std::atomic<std::uint64_t>>(first ? *first : std::mt19937_64(std::random_device()())())) {}

Type Random::infer(Types) const {
  require(type.dtype == DType::f32 || type.dtype == DType::f64, "cannot draw numbers of type {}", type.dtype);
  return type;
}

/// SplitMix64, whose state only counts: a call claims its whole stretch of the sequence at once.
Tensor Random::evaluate(Tensors, const Extents& shape) const {
  constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;
  const int digits =
      type.dtype == DType::f32 ? std::numeric_limits<float>::digits : std::numeric_limits<double>::digits;
  const double unit = std::ldexp(1.0, -digits);
  Elements<double> y(shape);
  std::uint64_t counter = state->fetch_add(kStep * y.size());
  for (double& value : y) {
    std::uint64_t bits = counter += kStep;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    value = static_cast<double>((bits ^ (bits >> 31)) >> (64 - digits)) * unit;
  }
  return y.tensor();
}

}  // namespace legato::op
