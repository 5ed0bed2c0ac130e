#pragma once

#include "plan/schedule.hpp"

namespace legato {

struct Placement {
  Index shared_bytes = 0, strand_bytes = 0;
};

/// Gives the scratch buffers their offsets. Those that one strand alone uses go to a region that each thread has its
/// own of.
Placement place_buffers(Schedule& schedule, int strand_region);

}  // namespace legato
