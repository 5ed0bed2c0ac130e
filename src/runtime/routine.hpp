#pragma once

#include "plan/memory.hpp"
#include "runtime/device.hpp"

namespace legato {

/// Runs a graph in which tensor data decides shapes or the path. All its work is in stretches (see
/// `cut_into_stretches`), each with its own cache of plans.
class Routine {
 public:
  struct Context {
    Symbols& symbols;
    AlignedBytes& arena;
    int threads;
  };

  static bool is_needed_for(const Graph& graph);

  /// The graph's states count as further inputs, from `first_state` on, and as further outputs.
  Routine(Graph& graph, Device& device, const Dim& streams, int first_state = 0);
  ~Routine();
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;

  std::vector<Tensor> run(std::span<const Tensor> arguments, const Context& context) const;

 private:
  using Action = std::function<std::vector<Tensor>(std::span<const Tensor>, const Context&)>;
  struct Step {
    Action action;
    std::vector<int> inputs, outputs;  ///< Slots, which are the values' numbers.
    std::vector<int> expired;
  };

  static Action control(const Node& node, Device& device, const Dim& streams);

  std::vector<std::pair<int, Index>> arguments_;  // Each one's slot and position.
  std::vector<Tensor> initial_slots_;             // With the constants.
  std::vector<Step> steps_;
  std::vector<int> results_;
};

}  // namespace legato
