#include "plan/state_layout.hpp"

#include <cstring>

#include "plan/memory.hpp"

namespace legato {

namespace {

PerAxis row_major_strides(const Extents& shape) {
  PerAxis strides(shape.size(), 1);
  for (auto axis = std::ssize(shape) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

}  // namespace

void StateLayout::Slot::read(const std::byte* block, void* elements) const {
  const PerAxis dense = row_major_strides(shape);
  auto* to = static_cast<std::byte*>(elements);
  if (!ring) return copy_elements(dtype, shape, block + offset, strides, to, dense);

  const auto size = static_cast<Index>(size_of(dtype));
  Index turned = 0;
  std::memcpy(&turned, block + turn, sizeof turned);
  const Index wrapped = turned / strides[*ring];
  PerAxis extents = shape;
  extents[*ring] -= wrapped;
  copy_elements(dtype, extents, block + offset + turned * size, strides, to, dense);
  to += std::exchange(extents[*ring], wrapped) * dense[*ring] * size;
  copy_elements(dtype, extents, block + offset, strides, to, dense);
}

Tensor StateLayout::Slot::read(const std::byte* block) const {
  Tensor tensor(dtype, shape);
  read(block, tensor.data());
  return tensor;
}

void StateLayout::Slot::write(std::byte* block, const void* elements) const {
  copy_elements(dtype, shape, static_cast<const std::byte*>(elements), row_major_strides(shape), block + offset,
                strides);
  if (ring) std::memset(block + turn, 0, sizeof(Index));
}

void StateLayout::Slot::clear(std::byte* block) const {
  std::fill_n(block + offset, bytes, std::byte{0});
  if (ring) std::memset(block + turn, 0, sizeof(Index));
}

StateLayout::StateLayout(std::span<const Type> states, std::span<const Type> others, std::span<const Choice> choices) {
  constexpr Index kSpare = 16;
  for (std::size_t i = 0; i < states.size(); ++i) {
    Extents room = states[i].extents();
    require(others[i].dtype == states[i].dtype && others[i].rank() == states[i].rank(),
            "a state cannot go from {} to {}", states[i], others[i]);
    for (std::size_t axis = 0; axis < room.size(); ++axis) {
      const Index other = others[i].shape[axis].value();
      // A line more than a power of two, at which stride rows would share cache sets.
      if (other != room[axis])
        room[axis] = static_cast<Index>(std::bit_ceil<std::uint64_t>(std::max({other, room[axis], kSpare}))) + kSpare;
    }
    const Index size = element_count(room) * static_cast<Index>(size_of(states[i].dtype));
    auto [order, ring] = i < choices.size() ? choices[i] : Choice();
    if (size < kSmallestRing || states[i] != others[i]) ring.reset();
    if (order.empty()) order = axis_range(0, states[i].rank());
    require(std::ranges::is_permutation(order, axis_range(0, states[i].rank())) && (!ring || contains(order, *ring)),
            "{} cannot be laid out as {}", states[i], order);
    std::ranges::stable_partition(order, [outermost = ring](int axis) { return axis == outermost; });
    slots.push_back(
        {states[i].dtype, states[i].extents(), View::dense(0, room, order).strides.vector(), 0, size, ring});
  }

  // Those whose sizes keep the next one aligned go first, so that there are no gaps.
  Axes placed = axis_range(0, static_cast<int>(slots.size()));
  std::ranges::stable_sort(placed, std::greater(), [&](int i) { return std::gcd(slots[i].bytes, kAlignment); });
  for (const int i : placed) slots[i].offset = std::exchange(bytes, bytes + slots[i].bytes);
  if (bytes == 0) return;
  const Index end = bytes + kAlignment;  // Kernels may read one vector past a state.
  bytes = round_up(bytes, sizeof(Index));
  for (Slot& slot : slots)
    if (slot.bytes >= kSmallestRing) slot.turn = std::exchange(bytes, bytes + Index{sizeof(Index)});
  bytes = std::max(bytes, end);
}

std::vector<Type> StateLayout::types() const {
  std::vector<Type> result;
  result.reserve(slots.size());
  for (const Slot& slot : slots) result.push_back(type_of({slot.dtype, slot.shape, nullptr}));
  return result;
}

}  // namespace legato
