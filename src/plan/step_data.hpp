// What the parameters of any device's steps are made of.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

namespace legato {

using Index = std::int64_t;

struct Address {
  Index region = 0;
  Index offset = 0;  ///< In bytes. Offset 0 of region 0 is null.
};

/// An array among a plan's parameters.
template <class T>
struct Table {
  std::uint32_t offset = 0, size = 0;

  auto fields() { return std::tie(offset, size); }
};

/// One axis of a walk over several operands.
template <std::size_t kOperands>
struct Loop {
  Index count = 1;
  std::array<Index, kOperands> stride{};
};

/// Kernels may read, but never use, this many bytes past the end of what is documented to need slack.
constexpr Index kSlack = 64;

}  // namespace legato
