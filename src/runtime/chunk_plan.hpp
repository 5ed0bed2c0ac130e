// Many consecutive steps of one stream. Only the core of the graph takes them one by one; the rest
// takes a block of them at once, as it would take streams.
#pragma once

#include "rewrite/state_split.hpp"
#include "runtime/device.hpp"
#include "runtime/lane.hpp"
#include "runtime/signature.hpp"

namespace legato {

/// A variant's three stages, lowered.
struct Stages {
  Stages(Graph graph, const Signature& signature, Device& device);

  std::array<Stage, 3> tensors;  ///< Without their graphs.
  std::array<std::unique_ptr<Executable>, 3> executables;
};

class ChunkPlan {
 public:
  ChunkPlan(Stages& stages, const Signature& signature, Symbols symbols, Types states);

  const std::shared_ptr<const StateLayout>& state() const { return core_->state; }
  /// `tensors` has the inputs and then the outputs, each with `count` steps of as many `bytes`.
  void run(std::vector<std::byte*> tensors, Extents bytes, Index count, std::byte* state, Lane& lane) const;

 private:
  struct Block {
    Index steps;
    std::unique_ptr<Plan> before, after;
  };

  const Stages& stages_;
  std::unique_ptr<Plan> core_;
  std::vector<Block> blocks_;  // From the shortest up.
  std::map<int, Index> bytes_between_;
};

}  // namespace legato
