#include "devices/cpu/fetch_plan.hpp"

#include "devices/cpu/steps.hpp"

namespace legato::cpu {

FetchPlan::FetchPlan(const Schedule& schedule) {
  for (std::size_t task = 0; task < schedule.tasks.size(); ++task) {
    for (const View& read : schedule.tasks[task].reads) {
      const Buffer& buffer = schedule.buffer(read);
      if (buffer.state < 0) continue;
      auto loops = loops_over(read.order(), read);
      std::erase_if(loops, [](const Loop<1>& loop) { return loop.stride[0] == 0; });
      const auto [low, high] = read.range();
      const bool has_rows = loops.size() == 2 && loops[1].stride[0] == 1 && loops[0].stride[0] > 0;
      if (!has_rows && high - low >= 2 * read.footprint()) continue;
      const auto size = static_cast<Index>(size_of(buffer.dtype));
      const Loop<1> rows = has_rows ? loops[0] : Loop<1>();
      const Index run = (has_rows ? loops[1].count : high - low + 1) * size;
      fetches_.push_back({buffer.address, buffer.is_ring() ? buffer.turn : Address(), low * size, rows.count,
                          rows.stride[0] * size, run, buffer.is_ring() ? buffer.size * size : INT64_MAX, size});
      readers_.push_back(task);
      bytes_before_.push_back(bytes_before_.back() + rows.count * run);
    }
  }
}

std::pair<std::uint32_t, std::uint32_t> FetchPlan::due_during(std::size_t task) const {
  constexpr Index kFarthest = Index{384} << 10;
  const auto first = std::ranges::upper_bound(readers_, task) - readers_.begin();
  return {first, std::ranges::upper_bound(bytes_before_, bytes_before_[first] + kFarthest) - bytes_before_.begin() - 1};
}

}  // namespace legato::cpu
