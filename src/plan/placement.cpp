#include "plan/placement.hpp"

#include <hwy/base.h>

#include "plan/memory.hpp"

namespace legato {
namespace {

/// A buffer's slack is its neighbour, which another thread may be writing. TSan cannot tell that those lanes go unused.
constexpr Index kGap = HWY_IS_TSAN ? kSlack : 0;

}  // namespace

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
          life = {buffer.size * static_cast<Index>(size_of(buffer.dtype)) + kGap, life.first < 0 ? step : life.first,
                  step};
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

  const std::vector<int> shared = std::exchange(by_strand[-1], {});
  Placement placement;
  std::map<int, Index> stage_bytes;
  for (const auto& [strand, members] : by_strand) {
    if (members.empty()) continue;
    const ArenaPlan arena = plan_arena(permuted(lifetimes, members));
    for (std::size_t k = 0; k < members.size(); ++k)
      schedule.buffers[members[k]].address = {strand_region, arena.offsets[k]};
    Index& bytes = stage_bytes[tasks[lifetimes[members[0]].first].strand.stage];
    bytes = std::max(bytes, arena.bytes);
    placement.strand_bytes = std::max(placement.strand_bytes, arena.bytes + kSlack);
  }

  std::vector<Lifetime> all = permuted(lifetimes, shared);
  for (const auto& [stage, bytes] : stage_bytes) all.push_back({bytes, stages[stage].first, stages[stage].second});
  const ArenaPlan arena = plan_arena(all);
  placement.bytes = arena.bytes + kSlack;
  auto offset = arena.offsets.begin();
  for (const int i : shared) schedule.buffers[i].address = {Regions::scratch, *offset++};
  for (const auto& [stage, bytes] : stage_bytes) placement.stage_starts[stage] = *offset++;
  for (const auto& [strand, members] : by_strand)
    for (const int i : members)
      schedule.buffers[i].address.offset += placement.stage_starts[tasks[lifetimes[i].first].strand.stage];
  return placement;
}

}  // namespace legato
