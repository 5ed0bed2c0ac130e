#pragma once

#include <map>

#include "plan/schedule.hpp"

namespace legato {

struct Placement {
  Index bytes = 0;
  Index strand_bytes = 0;             ///< The most that one strand needs for itself.
  std::map<int, Index> stage_starts;  ///< Of the block that a stage's strands take turns in.
};

/// Gives the scratch buffers their offsets. Those that one strand alone uses are in `strand_region`. For the caller
/// that is the arena itself; another thread has a block of its own in place of the stage's.
Placement place_buffers(Schedule& schedule, int strand_region);

}  // namespace legato
