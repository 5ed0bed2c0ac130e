#pragma once

#include "plan/memory.hpp"
#include "runtime/device_memory.hpp"

namespace legato {

/// A stream's states. On a device with memory of its own, they stay wherever they were last needed.
class StateBlock {
 public:
  /// Zeros.
  StateBlock(Index bytes, const DeviceMemory* memory) : size_(bytes), memory_(memory), host_(bytes) {}

  Index size() const { return size_; }

  std::byte* on_host() const {
    if (remote_) [[unlikely]] {
      AlignedBytes fetched(size_);
      memory_->copy(fetched.data(), remote_.get(), size_);
      host_ = std::move(fetched);
      remote_.reset();
    }
    return host_.data();
  }

  std::byte* for_plan() const {
    if (memory_ == nullptr || size_ == 0) return host_.data();
    if (!remote_) {
      remote_ = copy_on_device(host_.data());
      host_ = {};
    }
    return remote_.get();
  }

  StateBlock clone() const {
    StateBlock other(remote_ ? 0 : size_, memory_);
    other.size_ = size_;
    if (remote_) other.remote_ = copy_on_device(remote_.get());
    else std::copy_n(host_.data(), size_, other.host_.data());
    return other;
  }

 private:
  std::shared_ptr<std::byte> copy_on_device(const std::byte* from) const {
    std::shared_ptr<std::byte> copy = memory_->allocate(size_);
    memory_->copy(copy.get(), from, size_);
    return copy;
  }

  Index size_;
  const DeviceMemory* memory_;
  // One of the two.
  mutable AlignedBytes host_;
  mutable std::shared_ptr<std::byte> remote_;
};

}  // namespace legato
