#include "plan/state_layout.hpp"

#include "plan/memory.hpp"

namespace legato {

Tensor StateLayout::Slot::read(const std::byte* block) const {
  Tensor tensor(dtype, shape);
  copy_elements(dtype, shape, block + offset, strides, tensor.data(), dense_strides(shape));
  return tensor;
}

void StateLayout::Slot::write(std::byte* block, const void* elements) const {
  copy_elements(dtype, shape, static_cast<const std::byte*>(elements), dense_strides(shape), block + offset, strides);
}

StateLayout::StateLayout(std::span<const Type> states, std::span<const Type> others,
                         std::span<const std::optional<int>> innermost) {
  constexpr Index kSpare = 16;
  for (std::size_t i = 0; i < states.size(); ++i) {
    Axes order = axis_range(0, states[i].rank());
    if (const auto axis = i < innermost.size() ? innermost[i] : std::nullopt)
      std::rotate(order.begin() + *axis, order.begin() + *axis + 1, order.end());
    Extents room = states[i].extents();
    for (std::size_t axis = 0; axis < room.size(); ++axis) {
      const Index other = others[i].shape[axis].value();
      // A line more than a power of two, at which stride rows would share cache sets.
      if (other != room[axis])
        room[axis] = static_cast<Index>(std::bit_ceil<std::uint64_t>(std::max({other, room[axis], kSpare}))) + kSpare;
    }
    const View view = View::dense(0, room, order);
    const Index size = view.size() * static_cast<Index>(size_of(states[i].dtype));
    const Index offset = round_up(bytes, size < kAlignment ? sizeof(Index) : kAlignment);
    slots.push_back({states[i].dtype, states[i].extents(), view.strides.vector(), offset, size});
    bytes = offset + size;
  }
  if (bytes > 0) bytes += kAlignment;  // Kernels may read one vector past the end.
}

std::vector<Type> StateLayout::types() const {
  std::vector<Type> result;
  result.reserve(slots.size());
  for (const Slot& slot : slots) result.push_back(type_of({slot.dtype, slot.shape, nullptr}));
  return result;
}

}  // namespace legato
