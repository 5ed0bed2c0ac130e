// Checks the vector math of every target that this machine supports against libm in double.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <legato/legato.hpp>
#include <limits>
#include <map>
#include <numbers>
#include <string>
#include <vector>

#include "devices/cpu/denormals.hpp"
#include "math_probe.hpp"

namespace legato::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kSmallest = std::numeric_limits<float>::min();
constexpr float kDenormal = kSmallest / 4;

const MathProbe& probe_of(const std::string& target) {
  static const std::map<std::string, const MathProbe*> probes = {
#ifdef __aarch64__
      {"neon", &N_NEON_WITHOUT_AES::math_probe},
#else
      {"avx512", &N_AVX3::math_probe},
      {"avx2", &N_AVX2::math_probe},
      {"sse2", &N_SSE2::math_probe},
#endif
  };
  return *probes.at(target);
}

std::vector<float> evaluate(MathProbe::Unary function, const std::vector<float>& arguments) {
  std::vector<float> results(arguments.size());
  function(results, arguments);
  return results;
}

template <class Real>
double flushed(Real value) {
  return std::abs(value) < kSmallest ? std::copysign(0.0, value) : value;
}

// Zero and infinity count as the ends of the normal range, so a result next to either may land on it.
double ulp_error(float actual, double expected) {
  if (std::isnan(actual) || std::isnan(expected)) return std::isnan(actual) == std::isnan(expected) ? 0 : kInfinity;
  if (std::signbit(actual) != std::signbit(expected)) return kInfinity;
  const auto in_range = [](double value) { return std::clamp(std::abs(value), 0x1p-126, 0x1p128); };
  return std::ldexp(std::abs(in_range(actual) - in_range(expected)), 23 - std::ilogb(in_range(expected)));
}

// Equal, with the sign of a zero counted and all NaNs alike.
bool identical(float actual, double expected) {
  if (std::isnan(expected)) return std::isnan(actual);
  return actual == static_cast<float>(expected) && std::signbit(actual) == std::signbit(expected);
}

std::vector<float> with_negatives(std::vector<float> values) {
  for (size_t i = 0, count = values.size(); i < count; ++i) values.push_back(-values[i]);
  return values;
}

std::vector<float> bit_patterns(uint32_t prime_stride) {
  std::vector<float> values;
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += prime_stride) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  return values;
}

// Where a function changes its method, overflows, underflows, saturates or crosses zero.
std::vector<double> thresholds() {
  using std::numbers::ln2, std::numbers::pi, std::numbers::sqrt2;
  std::vector<double> values = {kSmallest, 0x1p-63, 0x1p64, kLargest, sqrt2 / 2, 1,  sqrt2, std::sqrt(15),
                                4,         9,       9.1,    18,       20,        88, 89,    0x1p17};
  for (int halves = 1; halves <= 257; ++halves) values.push_back(halves * ln2 / 2);
  for (int eighths = 1; eighths <= 16; ++eighths) values.push_back(eighths * pi / 4);
  return values;
}

std::vector<float> whole_range() {
  std::vector<float> values = {0, kDenormal, kInfinity, kNaN};
  constexpr uint32_t kNeighbours = 32;
  for (const double threshold : thresholds()) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(threshold));
    for (uint32_t near = bits - kNeighbours; near <= bits + kNeighbours; ++near) {
      values.push_back(std::bit_cast<float>(near));
    }
  }
  // The floats nearest to the zeros of sin and cos are the hardest to reduce.
  for (int quarters = 1; quarters < 90'000; ++quarters) {
    values.push_back(static_cast<float>(quarters * std::numbers::pi / 2));
  }
  values = with_negatives(values);
  const std::vector<float> spread = bit_patterns(8191);
  values.insert(values.end(), spread.begin(), spread.end());
  return values;
}

struct Function {
  const char* name;
  MathProbe::Unary MathProbe::* vector;
  double (*exact)(double);
  double ulp_bound;
  // Arguments that are at least this far below and above zero give the function's limits exactly.
  float saturated_below = -kInfinity;
  float saturated_above = kInfinity;
  float largest_magnitude = kInfinity;
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

const Function kFunctions[] = {
    {"exp", &MathProbe::exp, std::exp, 3.5, -88, 89},
    {"expm1", &MathProbe::expm1, std::expm1, 2, -18, 89},
    {"log", &MathProbe::log, std::log, 1.5},
    {"tanh", &MathProbe::tanh, std::tanh, 7, -9.1f, 9.1f, 1},
    {"sigmoid", &MathProbe::sigmoid, sigmoid, 6, -88, 18, 1},
    {"erf", &MathProbe::erf, std::erf, 7, -4, 4, 1},
    {"erfc", &MathProbe::erfc, std::erfc, 12, -4, 9.5f, 2},
    {"softplus", &MathProbe::softplus, softplus, 7, -88},
    {"sin", &MathProbe::sin, std::sin, 2, -kInfinity, kInfinity, 1},
    {"cos", &MathProbe::cos, std::cos, 2, -kInfinity, kInfinity, 1},
};

class UnaryMath : public testing::TestWithParam<Function> {};

TEST_P(UnaryMath, MatchesLibmOverTheWholeRange) {
  const Function& function = GetParam();
  const std::vector<float> arguments = whole_range();
  std::vector<double> exact(arguments.size());
  std::ranges::transform(arguments, exact.begin(), [&](float x) { return function.exact(flushed(x)); });

  for (const std::string& target : cpu_targets()) {
    const std::vector<float> results = evaluate(probe_of(target).*function.vector, arguments);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const float x = arguments[i];
      const auto where = [&] { return testing::Message() << target << ": " << x << " gave " << results[i]; };
      ASSERT_LE(ulp_error(results[i], exact[i]), function.ulp_bound) << where();
      ASSERT_FALSE(std::abs(results[i]) > function.largest_magnitude) << where();
      if (flushed(x) == 0 || x <= function.saturated_below || x >= function.saturated_above) {
        ASSERT_TRUE(identical(results[i], flushed(exact[i]))) << where();
      }
    }
  }
}

TEST(Math, GeluKeepsItsTail) {
  std::vector<float> arguments = whole_range();
  std::erase_if(arguments, [](float x) { return !(x > -12.9f) || std::abs(x) < 1e-37f; });
  for (const std::string& target : cpu_targets()) {
    const std::vector<float> results = evaluate(probe_of(target).gelu, arguments);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const double x = arguments[i];
      ASSERT_LE(ulp_error(results[i], x * std::erfc(-x / std::sqrt(2.0)) / 2), 16 + (x < 0 ? 1.5 * x * x : 0))
          << target << ": " << x;
    }
  }
}

TEST_P(UnaryMath, IgnoresNeighbouringLanes) {
  const std::vector<float> arguments = bit_patterns(1'000'003);
  std::vector<float> beside_extremes = arguments;
  for (size_t i = 1; i < arguments.size(); i += 2) beside_extremes[i] = i % 4 == 1 ? kLargest : kNaN;

  for (const std::string& target : cpu_targets()) {
    const MathProbe::Unary function = probe_of(target).*GetParam().vector;
    const std::vector<float> expected = evaluate(function, arguments);
    const std::vector<float> results = evaluate(function, beside_extremes);
    for (size_t i = 0; i < arguments.size(); i += 2) {
      ASSERT_TRUE(identical(results[i], expected[i])) << target << ": " << arguments[i];
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Math, UnaryMath, testing::ValuesIn(kFunctions),
                         [](const auto& function) { return function.param.name; });

void check_pow(const std::vector<float>& bases, const std::vector<float>& exponents) {
  std::vector<float> results(bases.size());
  for (const std::string& target : cpu_targets()) {
    for (const float y : exponents) {
      probe_of(target).pow(results, bases, std::vector(bases.size(), y));
      for (size_t i = 0; i < bases.size(); ++i) {
        const double x = flushed(bases[i]);
        const double exact = std::pow(x, flushed(y));
        const double log_of_result = std::abs(flushed(y) * std::log(std::abs(x)));
        const auto where = [&] { return testing::Message() << target << ": " << x << "^" << y << " = " << results[i]; };
        if (log_of_result > 0 && log_of_result < 89) {
          ASSERT_LE(ulp_error(results[i], exact), 4 + 4 * log_of_result) << where();
        } else {  // one of C's special cases, or far out of range
          ASSERT_TRUE(identical(results[i], flushed(exact))) << where();
        }
      }
    }
  }
}

std::vector<float> special_operands() {
  // From 2^23 on every float is whole, and from 2^24 on even.
  return with_negatives({0,       kDenormal, kSmallest, 0.3f, 0.5f,           1 - 0x1p-24f, 1,           1 + 0x1p-23f,
                         1.5f,    2,         3,         10,   0x1p23f - 0.5f, 0x1p23f + 1,  0x1p24f - 1, 0x1p24f,
                         0x1p31f, kLargest,  kInfinity, kNaN});
}

TEST(Pow, FollowsCInSpecialCases) { check_pow(special_operands(), special_operands()); }

TEST(Pow, MatchesLibmOverAllBases) { check_pow(bit_patterns(1'000'003), special_operands()); }

TEST(Pow, MatchesLibmOverAllExponents) { check_pow(special_operands(), bit_patterns(1'000'003)); }

TEST(FlushDenormals, LastsForItsScopeAndLeavesTheCallersFlags) {
  const volatile float denormal = kDenormal, smallest = kSmallest;
  volatile float from_denormal = 1, to_denormal = 1;
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  {
    const FlushDenormals flush;
    from_denormal = denormal * 8;
    to_denormal = smallest / 3;
  }
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(from_denormal + to_denormal, 0);
  EXPECT_EQ(denormal * 8, 2 * kSmallest);
}

}  // namespace
}  // namespace legato::cpu
