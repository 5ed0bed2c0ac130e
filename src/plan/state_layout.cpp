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

StateLayout::StateLayout(std::span<const Type> states, std::span<const std::optional<int>> innermost) {
  for (std::size_t i = 0; i < states.size(); ++i) {
    Axes order = axis_range(0, states[i].rank());
    if (const auto axis = i < innermost.size() ? innermost[i] : std::nullopt)
      std::rotate(order.begin() + *axis, order.begin() + *axis + 1, order.end());
    const View view = View::dense(0, states[i].extents(), order);
    const Index size = view.size() * static_cast<Index>(size_of(states[i].dtype));
    const Index offset = round_up(bytes, size < kAlignment ? sizeof(Index) : kAlignment);
    slots.push_back({states[i].dtype, view.extents, view.strides, offset, size});
    bytes = offset + size;
  }
}

std::vector<Type> StateLayout::types() const {
  std::vector<Type> result;
  result.reserve(slots.size());
  for (const Slot& slot : slots) result.push_back(type_of({slot.dtype, slot.shape, nullptr}));
  return result;
}

}  // namespace legato
