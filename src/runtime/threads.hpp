// The process's one pool of threads. It starts them when first needed, and they sleep when idle.
#pragma once

#include <functional>
#include <legato/tensor.hpp>

namespace legato {

/// The cores that the affinity mask and the control group's quota leave to this process.
int available_threads();

/// Calls `body(i)` for each i below `count`, on up to `threads` threads with the caller's among
/// them, or on that alone while the pool serves another call. It rethrows the first failure.
void in_parallel(Index count, int threads, const std::function<void(Index)>& body);

}  // namespace legato
