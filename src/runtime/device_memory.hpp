#pragma once

#include <legato/tensor.hpp>

namespace legato {

/// A GPU's memory, which the host cannot address. Its plans take inputs and outputs there or on the host, and states
/// only there.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  /// The GPU's number among the machine's.
  virtual int number() const = 0;
  /// The bytes are not cleared, and may outlive this object.
  virtual std::shared_ptr<std::byte> allocate(Index bytes) const = 0;
  virtual bool holds(const void* address) const = 0;
  /// From and to either memory. It returns when the bytes are there.
  virtual void copy(void* to, const void* from, Index bytes) const = 0;
};

// For what a caller passes to a program, which may be on its device if that has `memory`.

void copy_bytes(const DeviceMemory* memory, void* to, const void* from, Index bytes);
Tensor copy_to_host(const DeviceMemory* memory, const TensorView& view);
/// Throws if it is, but has strides.
bool is_on_device(const DeviceMemory* memory, const TensorView& view);

}  // namespace legato
