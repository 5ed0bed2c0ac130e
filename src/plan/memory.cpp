#include "plan/memory.hpp"

#include <cstring>

namespace legato {

AlignedBytes::AlignedBytes(Index size) : size_(size) {
  if (size == 0) return;
  bytes_.reset(allocate_bytes(size));
  std::memset(data(), 0, size);
}

ArenaPlan plan_arena(std::span<const Lifetime> buffers) {
  ArenaPlan plan{Extents(buffers.size())};
  Axes largest_first = axis_range(0, static_cast<int>(buffers.size()));
  std::ranges::stable_sort(largest_first, std::greater(), [&](int i) { return buffers[i].bytes; });

  struct Placed {
    Index begin, end;
    int first, last;
  };
  std::vector<Placed> placed;  // By offset.
  for (const int i : largest_first) {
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

}  // namespace legato
