#include "plan/placement.hpp"

#include "plan/memory.hpp"

namespace legato {

Placement place_buffers(Schedule& schedule, int strand_region) {
  const std::vector<Task>& tasks = schedule.tasks;
  std::vector<Lifetime> lifetimes(schedule.buffers.size(), {.first = -1});
  std::map<int, std::pair<int, int>> stages;  // Their first and last tasks.
  for (int step = 0; step < std::ssize(tasks); ++step) {
    if (tasks[step].strand) stages.try_emplace(tasks[step].strand.stage, step, step).first->second.second = step;
    for (const auto* views : {&tasks[step].writes, &tasks[step].reads}) {
      for (const View& view : *views) {
        const Buffer& buffer = schedule.buffer(view);
        Lifetime& life = lifetimes[view.buffer];
        if (buffer.is_scratch())
          life = {buffer.size * static_cast<Index>(size_of(buffer.dtype)), life.first < 0 ? step : life.first, step};
      }
    }
  }

  std::map<int, std::vector<int>> by_strand;
  for (int i = 0; i < std::ssize(lifetimes); ++i) {
    Lifetime& life = lifetimes[i];
    if (life.first < 0) continue;
    const Strand first = tasks[life.first].strand;
    const Strand last = tasks[life.last].strand;
    by_strand[first == last ? first.number : -1].push_back(i);
    // The strands of a stage may run in any order.
    if (first != last && first) life.first = stages[first.stage].first;
    if (first != last && last) life.last = stages[last.stage].second;
  }

  Placement placement;
  for (const auto& [strand, members] : by_strand) {
    std::vector<Lifetime> own;
    for (const int i : members) own.push_back(lifetimes[i]);
    const ArenaPlan arena = plan_arena(own);
    for (std::size_t k = 0; k < members.size(); ++k)
      schedule.buffers[members[k]].address = {strand < 0 ? Regions::scratch : strand_region, arena.offsets[k]};
    Index& bytes = strand < 0 ? placement.shared_bytes : placement.strand_bytes;
    bytes = std::max(bytes, arena.bytes + kSlack);
  }
  return placement;
}

}  // namespace legato
