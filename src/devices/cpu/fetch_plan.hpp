#pragma once

#include "devices/cpu/kernels/params.hpp"
#include "plan/schedule.hpp"

namespace legato::cpu {

/// The parts of states that a schedule reads, in order, so that each can be fetched shortly before.
class FetchPlan {
 public:
  explicit FetchPlan(const Schedule& schedule);

  const std::vector<Fetch>& all() const { return fetches_; }
  /// Those for later tasks, as far ahead as will stay in the second-level cache.
  std::pair<std::uint32_t, std::uint32_t> due_during(std::size_t task) const;

 private:
  std::vector<Fetch> fetches_;
  std::vector<std::size_t> readers_;
  Extents bytes_before_{0};
};

}  // namespace legato::cpu
