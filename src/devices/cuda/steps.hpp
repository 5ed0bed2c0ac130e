// A finished plan for a GPU.
#pragma once

#include "devices/cuda/context.hpp"
#include "plan/encoder.hpp"

namespace legato::cuda {

/// What cuBLASLt would like its operands aligned to.
constexpr Index kGpuAlignment = 256;

/// Its first run at a desk launches the steps one by one, and the next records them as one graph.
class Steps final : public Plan {
 public:
  explicit Steps(Context& context) : context_(context) {}

  void run(std::span<std::byte* const> bases, Conditions conditions) const override;

  StepList list;
  std::vector<std::string_view> nodes;  ///< Of each step.
  std::vector<std::shared_ptr<std::byte>> constants;
  Extents input_bytes;  ///< For one stream.
  Index arena_bytes = 0;

 private:
  class Run;
  struct HostStep {
    std::map<const ReferenceParams::Operand*, Index> offsets;  ///< In the pinned memory.
    std::function<void()> call;
  };
  /// What a desk's queue has made of the steps.
  struct Prepared {
    int moves = -1;  ///< The desk's, at the time.
    std::map<std::size_t, Queue::Enqueue> library_calls;
    std::map<std::size_t, HostStep> host_steps;
    std::optional<std::pair<std::size_t, std::exception_ptr>> host_failure;
    Queue::Enqueue graph;
  };

  Context& context_;
  mutable std::array<Prepared, Context::kDesks> prepared_;
};

}  // namespace legato::cuda
