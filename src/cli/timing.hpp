// Measuring calls.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>

namespace legato::cli {

using Duration = std::chrono::nanoseconds;

class Stopwatch {
 public:
  Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The times of any number of calls. Each is kept to three digits, so that memory stays bounded.
class Timings {
 public:
  void add(Duration time);

  std::int64_t count() const { return count_; }
  Duration total() const { return total_; }
  /// The time within which this fraction of the calls finished; 0 gives the best.
  Duration quantile(double fraction) const;

 private:
  std::map<Duration, std::int64_t> histogram_;
  std::int64_t count_ = 0;
  Duration total_{};
};

/// Such as "31.4 us" or "2.05 ms".
std::string format_duration(Duration time);

}  // namespace legato::cli
