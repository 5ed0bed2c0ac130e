// For kernels that find a bad value in a tensor. They say what the reference says.
#pragma once

#include "graph/ops/movement.hpp"

namespace legato {

[[noreturn]] inline void fail_on_index(Index index, Index length) {
  op::checked_position(index, length);
  fail("internal error: a kernel refused the index {}", index);
}

[[noreturn]] inline void fail_on_sequence_length(Index length, Index steps) {
  fail("a sequence of {} steps is given the length {}", steps, length);
}

}  // namespace legato
