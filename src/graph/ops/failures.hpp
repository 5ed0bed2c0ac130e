// Bad values in tensors, which the reference and every device's kernels report alike.
#pragma once

#include "graph/error.hpp"

namespace legato {

[[noreturn]] inline void fail_on_index(Index index, Index length) {
  fail("index {} is outside an axis of length {}", index, length);
}

[[noreturn]] inline void fail_on_sequence_length(Index length, Index steps) {
  fail("a sequence of {} steps is given the length {}", steps, length);
}

}  // namespace legato
