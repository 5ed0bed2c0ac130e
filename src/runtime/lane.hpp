#pragma once

#include "plan/memory.hpp"
#include "plan/plan.hpp"

namespace legato {

/// What one thread needs to run plans.
struct Lane {
  AlignedBytes arena;
  std::vector<std::byte*> regions;

  /// Makes room for a plan and for `spare` bytes more, and returns where those are.
  std::byte* make_room(const Plan& plan, Index spare = 0) {
    const Index scratch = round_up(plan.scratch_bytes, kAlignment);
    arena.grow_to(scratch + spare);
    if (std::ssize(regions) < plan.regions.count()) regions.resize(plan.regions.count());
    regions[Regions::scratch] = arena.data();
    return arena.data() + scratch;
  }
};

}  // namespace legato
