#pragma once

#include <cstdlib>

#include "graph/allocation.hpp"
#include "graph/type.hpp"

namespace legato {

constexpr Index round_up(Index value, Index multiple) { return (value + multiple - 1) / multiple * multiple; }

/// Aligned zeros, with their pages touched.
class AlignedBytes {
 public:
  AlignedBytes() = default;
  explicit AlignedBytes(Index size);

  /// Makes room for at least `size` bytes, and loses the contents if that takes more.
  void grow_to(Index size) {
    if (size <= size_) return;
    *this = {};
    *this = AlignedBytes(size);
  }

  std::byte* data() const { return bytes_.get(); }
  Index size() const { return size_; }

 private:
  struct Free {
    void operator()(std::byte* bytes) const { std::free(bytes); }
  };
  std::unique_ptr<std::byte, Free> bytes_;
  Index size_ = 0;
};

/// A buffer that is needed from one step to another, both included.
struct Lifetime {
  Index bytes = 0;
  int first = 0, last = 0;
};

/// The most bytes that are needed at one step.
Index most_alive(std::span<const Lifetime> buffers, Index alignment = 1);

struct ArenaPlan {
  Extents offsets;
  Index bytes = 0;
};

/// Gives buffers aligned offsets such that no two overlap while both are needed.
ArenaPlan plan_arena(std::span<const Lifetime> buffers);

}  // namespace legato
