#include "graph/dim.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace legato {
namespace {

TEST(Dim, SimplifiesWhatExportersWrite) {
  const Dim n = Dim::axis(0, "n");
  const Dim t = Dim::axis(1, "t");
  EXPECT_EQ(floor_div(n * t * 768, n * 12), t * 64);
  EXPECT_EQ(floor_div(t * 2 + 5, 2), t + 2);
  EXPECT_EQ(min(t, kMaxOpenAxis), t);
  EXPECT_EQ(max(t + 19 - 19, 0), t);
  EXPECT_EQ(is_less(t, t + 1), Dim(1));
  EXPECT_EQ(broadcast(broadcast(n, t), n), broadcast(t, n));
  EXPECT_EQ(to_string(n * 2 - 1), "2*n-1");
}

TEST(Dim, OverflowIsAnError) { EXPECT_THROW(Dim::axis(0, "n") * INT64_MAX * 2, Error); }

TEST(Dim, RandomExpressionsKeepTheirValuesAndBounds) {
  std::mt19937 random(1);
  const auto number = [&](Index low, Index high) { return std::uniform_int_distribution(low, high)(random); };
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::pair<Dim, Index>> pool{
        {Dim::axis(0, "a"), number(0, 9)}, {Dim::axis(1, "b"), number(1, 9)}, {Dim::scalar(2, "c"), number(-9, 9)}};
    Symbols symbols;
    for (int symbol = 0; symbol < 3; ++symbol) symbols.set(symbol, pool[symbol].second);
    for (const Index constant : {number(-5, 5), number(1, 4)}) pool.emplace_back(constant, constant);

    for (int step = 0; step < 5; ++step) {
      const auto [a, x] = pool[number(0, std::ssize(pool) - 1)];
      const auto [b, y] = pool[number(0, std::ssize(pool) - 1)];
      std::vector<std::pair<Dim, Index>> results{{a + b, x + y},
                                                 {a - b, x - y},
                                                 {min(a, b), std::min(x, y)},
                                                 {max(a, b), std::max(x, y)},
                                                 {is_equal(a, b), x == y ? 1 : 0}};
      if (step < 3) results.emplace_back(a * b, x * y);
      if (y != 0) results.emplace_back(floor_div(a, b), std::floor(static_cast<double>(x) / static_cast<double>(y)));
      for (const auto& [dim, value] : results) {
        ASSERT_EQ(dim.evaluate(symbols), value) << to_string(dim);
        ASSERT_LE(dim.lowest(), value) << to_string(dim);
        ASSERT_GE(dim.highest(), value) << to_string(dim);
      }
      pool.push_back(results[number(0, std::ssize(results) - 1)]);
    }
  }
}

}  // namespace
}  // namespace legato
