#include "runtime/device_memory.hpp"

#include <algorithm>

#include "graph/error.hpp"

namespace legato {

void copy_bytes(const DeviceMemory* memory, void* to, const void* from, Index bytes) {
  if (memory && bytes > 0 && (memory->holds(to) || memory->holds(from))) memory->copy(to, from, bytes);
  else std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
}

Tensor copy_to_host(const DeviceMemory* memory, const TensorView& view) {
  if (!is_on_device(memory, view)) return Tensor(view);
  Tensor copy(view.dtype, {view.shape.begin(), view.shape.end()});
  copy_bytes(memory, copy.data(), view.data, static_cast<Index>(copy.bytes()));
  return copy;
}

bool is_on_device(const DeviceMemory* memory, const TensorView& view) {
  if (memory == nullptr || !memory->holds(view.data)) return false;
  require(view.strides.empty(), "{} is on the GPU, where it cannot have strides", view);
  return true;
}

}  // namespace legato
