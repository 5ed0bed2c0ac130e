#pragma once

#include <legato/plan_info.hpp>

#include "graph/graph.hpp"
#include "plan/schedule.hpp"

namespace legato {

/// The buffers, tasks and values of a schedule for one stream, whose buffers have their places. The device adds the
/// names of its kernels, and the totals that only it knows.
PlanInfo describe_schedule(const Schedule& schedule, const Regions& regions, const BoundGraph& bound,
                           std::span<const Mosaic> values);

}  // namespace legato
