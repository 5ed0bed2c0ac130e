// How a device tells a `Profiler` what it did.
#pragma once

#include <atomic>
#include <chrono>
#include <string_view>

namespace legato::profile {

using Clock = std::chrono::steady_clock;

struct Event {
  std::string_view node, kernel;
  Clock::time_point start, end;
  double multiply_adds, bytes;
  double ceiling;  ///< In multiply-adds a second.
};

extern std::atomic<bool> is_on;
void record(const Event& event);

}  // namespace legato::profile
