// Many consecutive steps of one stream. Only the core of the graph takes them one by one; the rest
// takes a block of them at once, as it would take streams.
#pragma once

#include "runtime/blueprint.hpp"
#include "runtime/lane.hpp"
#include "runtime/lowered.hpp"

namespace legato {

/// A variant's three stages, lowered.
struct Stages {
  enum Kind : std::uint8_t { before, core, after };
  struct Stage {
    Lowered lowered;
    Axes inputs, outputs;
  };

  Stages(std::vector<StageDraft> drafts, Device& device, const Dim& streams);

  std::vector<Stage> all;
};

class ChunkPlan {
 public:
  /// `ports` has the types of one step's inputs, and then of its outputs.
  ChunkPlan(const Stages& stages, const Signature& signature, Symbols symbols, std::vector<Type> ports, Types states);

  const std::shared_ptr<const StateLayout>& state() const { return core_->state; }
  /// `tensors` has the inputs and then the outputs, each with `count` steps. If it `may_cancel`, the caller must be
  /// able to put the state back.
  void run(std::vector<std::byte*> tensors, Index count, std::byte* state, Lane& lane, bool may_cancel) const;

 private:
  struct Block {
    Index steps;
    std::unique_ptr<Plan> before, after;
  };

  const Stages& stages_;
  std::unique_ptr<Plan> core_;
  std::vector<Block> blocks_;  // From the shortest up.
  Extents bytes_;              // For one step, of each of the ports and of the tensors that pass between stages.
};

}  // namespace legato
