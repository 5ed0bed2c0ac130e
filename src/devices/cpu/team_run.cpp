// A run on several threads, or under a profiler.
#include <legato/legato.hpp>

#include "devices/cpu/denormals.hpp"
#include "devices/cpu/steps.hpp"
#include "plan/memory.hpp"
#include "runtime/profile.hpp"
#include "runtime/threads.hpp"

namespace legato::cpu {
namespace {

/// The most multiply-adds a second that one core does.
double ceiling_of(const Kernels& kernels) {
  constexpr int kTrials = 40;
  thread_local std::map<const Kernels*, double> known;
  const auto [entry, is_new] = known.try_emplace(&kernels);
  for (int trial = 0; is_new && trial < kTrials; ++trial) {
    const auto start = profile::Clock::now();
    const auto done = static_cast<double>(kernels.exercise());
    entry->second =
        std::max(entry->second, done / std::chrono::duration<double>(profile::Clock::now() - start).count());
  }
  return entry->second;
}

}  // namespace

class Steps::TeamRun {
 public:
  TeamRun(const Steps& plan, const Memory& memory, int threads, bool may_cancel)
      : plan_(plan),
        callers_(memory),
        last_chance_(may_cancel ? plan.first_change_ : -1),
        ceiling_(profile::is_on ? ceiling_of(plan.kernels_) : 0),
        team_(threads) {}

  void run() {
    Index next = 0;
    for (const auto& [start, strands] : plan_.stages_) {
      share_each({next, strands.front().begin});
      // The strands that do not go round are shared step by step, like all else.
      const Index whole = std::ssize(strands) / team_.size() * team_.size();
      if (whole > 0) hand_out(std::span(strands).first(whole), start);
      next = whole > 0 ? strands[whole - 1].end : strands.front().begin;
    }
    share_each({next, std::ssize(plan_.list_.steps)});
  }

 private:
  void share_each(Range steps) {
    for (step_ = steps.begin; step_ < steps.end; ++step_) {
      if (step_ <= last_chance_) Cancellation::check();
      parts_ = static_cast<int>(std::min<Index>(plan_.notes_[step_].most_parts, team_.size()));
      if (parts_ > 1) team_.run(parts_, take_share_);
      else run_step(step_, callers_);
    }
  }

  void take_share(int part) const {
    const FlushDenormals flush;
    Memory memory = callers_;
    if (part > 0) memory.temporary = reinterpret_cast<float*>(helpers_memory() + plan_.temporary_offset_);
    if (part > 0) memory.fetches = nullptr;
    memory.part = part;
    memory.parts = parts_;
    run_step(step_, memory);
  }

  void hand_out(std::span<const Range> strands, Index start) {
    std::atomic<Index> next = 0;
    team_.run(team_.size(), [&](int part) {
      const FlushDenormals flush;
      const Memory memory =
          part == 0 ? callers_
                    : plan_.with_own(callers_.regions, helpers_memory(), helpers_memory() + plan_.own_bytes_ - start);
      try {
        for (Index i = next++; i < std::ssize(strands); i = next++) {
          if (part == 0 && strands.back().end <= last_chance_) Cancellation::check();
          for (Index step = strands[i].begin; step < strands[i].end; ++step) run_step(step, memory);
        }
      } catch (...) {
        next = std::ssize(strands);
        throw;
      }
    });
  }

  std::byte* helpers_memory() const {
    thread_local AlignedBytes own;
    own.grow_to(plan_.own_bytes_ + plan_.strand_bytes_);
    return own.data();
  }

  void run_step(Index step, const Memory& memory) const {
    if (ceiling_ == 0) return plan_.run_step(step, memory);
    const Note& note = plan_.notes_[step];
    const auto start = profile::Clock::now();
    plan_.run_step(step, memory);
    profile::record({note.node, plan_.kernel_of(step), start, profile::Clock::now(),
                     static_cast<double>(note.multiply_adds) / memory.parts,
                     static_cast<double>(note.bytes) / memory.parts, ceiling_});
  }

  const Steps& plan_;
  const Memory callers_;
  const Index last_chance_;  // The last step before which it may be cancelled.
  const double ceiling_;     // 0 unless a profiler is recording.
  Team team_;
  Index step_ = 0;
  int parts_ = 1;
  const std::function<void(int)> take_share_ = [this](int part) { take_share(part); };
};

void Steps::run_in_team(const Memory& memory, int threads, bool may_cancel) const {
  TeamRun(*this, memory, threads, may_cancel).run();
}

}  // namespace legato::cpu
