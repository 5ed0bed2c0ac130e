#include "timing.hpp"

#include <fmt/format.h>

namespace legato::cli {

void Timings::add(Duration time) {
  Duration last_digit(1);
  while (time >= 1000 * last_digit) last_digit *= 10;
  ++histogram_[time - time % last_digit];
  ++count_;
  total_ += time;
}

Duration Timings::quantile(double fraction) const {
  std::int64_t calls = 0;
  for (const auto& [time, count] : histogram_) {
    calls += count;
    if (static_cast<double>(calls) >= fraction * static_cast<double>(count_)) return time;
  }
  return {};
}

std::string format_duration(Duration time) {
  auto value = static_cast<double>(time.count());
  for (const char* unit : {"ns", "us", "ms"}) {
    if (value < 999.5) return fmt::format("{:.3g} {}", value, unit);
    value /= 1000;
  }
  return fmt::format("{:.2f} s", value);
}

}  // namespace legato::cli
