#include "meter.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

namespace legato::cli {

Meter::Meter(std::string_view unit, Duration patience)
    : unit_(unit), patience_(patience), is_terminal_(isatty(STDERR_FILENO) != 0) {}

Meter::~Meter() {
  if (is_terminal_ && shown_ >= 0) std::fputs("\033[K", stderr);
}

void Meter::show(Index done, Index total) {
  const Index part = (is_terminal_ ? 1000 : 10) * done / std::max<Index>(total, 1);
  if (part == shown_ || watch_.elapsed() < patience_) return;
  shown_ = part;
  // With the cursor back at the start, any other line takes this one's place.
  fmt::print(stderr, "{} {} of {}{}", unit_, done, total, is_terminal_ ? "\033[K\r" : "\n");
}

}  // namespace legato::cli
