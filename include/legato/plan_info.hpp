// A plan and its memory, for people to look at.
#pragma once

#include <legato/tensor.hpp>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace legato {

/// Its lists refer to each other by position.
struct PlanInfo {
  struct Buffer {
    /// "input", "output", "state", "scratch", or "band" for the scratch of which each thread has its own.
    std::string region;
    Index offset = 0, bytes = 0;
    int first_step = 0, last_step = 0;
  };
  /// A call of a kernel. What was fused counts under one of its nodes.
  struct Step {
    std::string node, kernel;
    Index multiply_adds = 0;
    std::vector<int> reads, writes;  ///< Buffers.
  };
  /// A tensor of the rewritten graph that is no constant.
  struct Value {
    std::string node, operation;
    DType dtype = DType::f32;
    Extents shape;
    std::vector<int> inputs;   ///< Values.
    std::vector<int> buffers;  ///< Where its elements are. None, if they never leave a kernel.
    Extents strides;           ///< If it is in one piece.
    std::vector<int> view_of;  ///< The values whose memory it only shows.
  };

  Index weight_bytes = 0;  ///< Packed, and with the other constants.
  Index state_bytes = 0;   ///< For each stream.
  Index scratch_bytes = 0;
  /// Of scratch: the most that tensors need at once, and what kernels keep for themselves.
  Index alive_bytes = 0, temporary_bytes = 0;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Value> values;
};

}  // namespace legato
#pragma GCC visibility pop
