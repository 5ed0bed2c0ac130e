#pragma once

#include "devices/cuda/context.hpp"

namespace legato::cuda {

/// Brings a call's inputs within reach of its kernels, and its outputs back. What is on the GPU stays where it is.
class Staging {
 public:
  struct Array {
    std::byte* address;
    Index bytes;
    bool is_output;
  };

  /// Starts the uploads, and gives each array's address for the kernels in `places`.
  Staging(const Context& context, Desk& desk, std::span<const Array> arrays, std::byte** places);
  /// Waits for the run.
  void download() const;

 private:
  struct Transfer {
    std::byte *callers, *pinned, *remote;  ///< Kernels reach a small one where it is pinned, and it has no third.
    Index bytes;
  };
  Queue& queue_;
  std::vector<Transfer> outputs_;
};

}  // namespace legato::cuda
