#pragma once

#include "plan/view.hpp"

namespace legato {

/// How one stream's states lie in its block of memory. It is the device's choice, and private:
/// `read` and `write` use the model's own layout.
struct StateLayout {
  struct Slot {
    DType dtype = DType::f32;
    Extents shape, strides;
    Index offset = 0, bytes = 0;

    Tensor read(const std::byte* block) const;
    void write(std::byte* block, const void* elements) const;
    bool operator==(const Slot&) const = default;
  };
  std::vector<Slot> slots;
  Index bytes = 0;

  explicit StateLayout(std::span<const Type> states) : StateLayout(states, states, {}) {}
  /// An axis whose length differs in `others` gets room for both and to spare, so that a state can
  /// grow where it lies. `innermost` names an axis of each that is to be contiguous, if not the last.
  StateLayout(std::span<const Type> states, std::span<const Type> others,
              std::span<const std::optional<int>> innermost);

  std::vector<Type> types() const;
  bool operator==(const StateLayout&) const = default;
};

}  // namespace legato
