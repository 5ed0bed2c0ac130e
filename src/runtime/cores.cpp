// How many threads the machine allows, and how many some work is worth.
#include <sched.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>

#include "runtime/threads.hpp"

namespace legato {
namespace {

/// In cores. The files read "max" or -1 where there is no limit.
double quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? quota / period : INFINITY;
}

/// The tightest quota from this process's control groups up to their roots, in either version's tree.
double cpu_quota() {
  double cores = INFINITY;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string number, controllers, path;
       std::getline(groups, number, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path group = "/sys/fs/cgroup/" + controllers;
    for (const auto& step : std::filesystem::path("." + path)) cores = std::min(cores, quota_in(group /= step));
  }
  return cores;
}

}  // namespace

int available_threads() {
  static const double quota = std::ceil(cpu_quota());
  cpu_set_t cores;
  const int allowed = sched_getaffinity(0, sizeof cores, &cores) == 0
                          ? CPU_COUNT(&cores)
                          : static_cast<int>(std::thread::hardware_concurrency());
  return static_cast<int>(std::clamp<double>(allowed, 1, quota));
}

int threads_for(Index work, int most) {
  // About 40 microseconds, which is several times what it takes to wake a thread. Who asks for threads gets them
  // sooner.
  constexpr Index kWorkPerThread = 4'000'000;
  constexpr Index kWorkPerWantedThread = 500'000;
  const Index useful = work / (most > 0 ? kWorkPerWantedThread : kWorkPerThread);
  return useful < 2 ? 1 : static_cast<int>(std::min<Index>(useful, most > 0 ? most : available_threads()));
}

}  // namespace legato
