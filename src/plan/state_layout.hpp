#pragma once

#include <optional>

#include "plan/view.hpp"

namespace legato {

/// How one stream's states lie in its block of memory. It is the device's choice, and private:
/// `read` and `write` use the model's own layout. A block of zeros holds zeros in any layout.
struct StateLayout {
  /// A smaller state is shifted sooner than a ring's seam is found.
  static constexpr Index kSmallestRing = 2048;

  struct Choice {
    Axes order;               ///< From the outermost in, or empty for the model's own.
    std::optional<int> ring;  ///< The axis that the state slides along.
    bool operator==(const Choice&) const = default;
    auto fields() { return std::tie(order, ring); }
  };

  struct Slot {
    DType dtype = DType::f32;
    Extents shape, strides;
    Index offset = 0, bytes = 0;
    /// A ring has this axis outermost, and slides along it by turning: each element lies as many
    /// elements further on as the block's number at `turn` says, and those past the end wrap round.
    std::optional<int> ring;
    Index turn = 0;

    void read(const std::byte* block, void* elements) const;
    Tensor read(const std::byte* block) const;
    void write(std::byte* block, const void* elements) const;
    void clear(std::byte* block) const;
    bool operator==(const Slot&) const = default;
  };

  std::vector<Slot> slots;
  Index bytes = 0;  ///< The same for any choices.

  explicit StateLayout(std::span<const Type> states) : StateLayout(states, states, {}) {}
  /// An axis whose length differs in `others` gets room for both and to spare, so that a state can grow where it lies.
  StateLayout(std::span<const Type> states, std::span<const Type> others, std::span<const Choice> choices);

  std::vector<Type> types() const;
  bool operator==(const StateLayout&) const = default;
};

}  // namespace legato
