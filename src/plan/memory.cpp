#include "plan/memory.hpp"

#include <cstring>
#include <numeric>

namespace legato {

AlignedBytes::AlignedBytes(Index size) : size_(size) {
  if (size == 0) return;
  bytes_.reset(allocate_bytes(size));
  std::memset(data(), 0, size);
}

namespace {

/// Each takes the lowest place that is free.
ArenaPlan place_in_order(std::span<const Lifetime> buffers, const Axes& order) {
  ArenaPlan plan{Extents(buffers.size())};
  struct Placed {
    Index begin, end;
    int first, last;
  };
  std::vector<Placed> placed;  // By offset.
  for (const int i : order) {
    const Lifetime& buffer = buffers[i];
    const Index size = round_up(buffer.bytes, kAlignment);
    Index offset = 0;
    for (const Placed& other : placed) {
      if (other.begin >= offset + size) break;
      if (other.first <= buffer.last && buffer.first <= other.last) offset = std::max(offset, other.end);
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, &Placed::begin),
                  {offset, offset + size, buffer.first, buffer.last});
    plan.offsets[i] = offset;
    plan.bytes = std::max(plan.bytes, offset + size);
  }
  return plan;
}

}  // namespace

Index most_alive(std::span<const Lifetime> buffers, Index alignment) {
  if (buffers.empty()) return 0;
  Extents changes(std::ranges::max(buffers, {}, &Lifetime::last).last + 2);
  for (const Lifetime& buffer : buffers) {
    changes[buffer.first] += round_up(buffer.bytes, alignment);
    changes[buffer.last + 1] -= round_up(buffer.bytes, alignment);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

ArenaPlan plan_arena(std::span<const Lifetime> buffers) {
  if (buffers.empty()) return {};
  Axes order = axis_range(0, static_cast<int>(buffers.size()));
  std::ranges::stable_sort(order, std::greater(), [&](int i) { return buffers[i].bytes; });
  ArenaPlan latest = place_in_order(buffers, order);
  ArenaPlan best = latest;
  // Largest first can leave no gap for a small buffer, so the one that ends up on top gets an earlier turn.
  constexpr int kMostTries = 4;
  const Index least = most_alive(buffers, kAlignment);
  for (int tries = 0; tries < kMostTries && best.bytes > least + least / 16; ++tries) {
    const auto top = std::ranges::max_element(order, {}, [&](int i) { return latest.offsets[i] + buffers[i].bytes; });
    std::rotate(order.begin(), top, top + 1);
    latest = place_in_order(buffers, order);
    if (latest.bytes < best.bytes) best = latest;
  }
  return best;
}

}  // namespace legato
