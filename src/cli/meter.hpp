#pragma once

#include <legato/tensor.hpp>

#include "timing.hpp"

namespace legato::cli {

/// Shows on standard error how far long work has come. A terminal gets one line that changes, and a log gets a line
/// for each tenth.
class Meter {
 public:
  /// It stays silent until the work has taken that long.
  explicit Meter(std::string_view unit, Duration patience = std::chrono::seconds(1));
  ~Meter();
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;

  void show(Index done, Index total);

 private:
  std::string_view unit_;
  Duration patience_;
  Stopwatch watch_;
  bool is_terminal_;
  Index shown_ = -1;
};

}  // namespace legato::cli
