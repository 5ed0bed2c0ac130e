#include <gtest/gtest.h>

#include <random>

#include "plan/memory.hpp"
#include "plan/state_layout.hpp"

namespace legato {
namespace {

TEST(Arena, LiveBuffersNeverOverlap) {
  std::mt19937 random(1);
  const auto number = [&](int high) { return std::uniform_int_distribution(0, high)(random); };
  std::vector<Lifetime> buffers;
  buffers.reserve(400);
  for (int i = 0; i < 400; ++i) buffers.push_back({1 + number(5000), i / 2, i / 2 + number(12)});

  const ArenaPlan plan = plan_arena(buffers);
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    EXPECT_EQ(plan.offsets[i] % kAlignment, 0);
    EXPECT_LE(plan.offsets[i] + buffers[i].bytes, plan.bytes);
    for (std::size_t k = 0; k < i; ++k) {
      if (buffers[k].last < buffers[i].first) continue;
      EXPECT_TRUE(plan.offsets[i] + buffers[i].bytes <= plan.offsets[k] ||
                  plan.offsets[k] + buffers[k].bytes <= plan.offsets[i]);
    }
  }
}

TEST(Arena, ASmallBufferBetweenLargeOnesFindsAGap) {
  const std::vector<Lifetime> chain{{2560, 0, 1}, {640, 1, 2}, {1920, 2, 3}, {2880, 3, 4}};
  EXPECT_EQ(plan_arena(chain).bytes, 1920 + 2880);
}

TEST(Arena, AChainNeedsTwoBuffers) {
  const std::vector<Lifetime> chain{{640, 0, 1}, {640, 1, 2}, {640, 2, 3}, {640, 3, 4}};
  EXPECT_EQ(plan_arena(chain).bytes, 1280);
}

TEST(StateLayout, AGrowingStateSeldomMoves) {
  const auto cache = [](Index length) { return std::vector{Type{DType::f32, {2, length, 8}}}; };
  int moves = 0;
  for (Index length = 1; length < 1000; ++length) {
    const StateLayout after_step(cache(length), cache(length - 1), {});
    const StateLayout before_next(cache(length), cache(length + 1), {});
    moves += after_step == before_next ? 0 : 1;
  }
  EXPECT_EQ(moves, 6);  // Each time that it doubles from 16.
}

}  // namespace
}  // namespace legato
