// From a score per chunk to the stretches of time in which it is high.
#pragma once

#include <optional>

namespace legato::cli {

/// In seconds.
struct TimeRange {
  double start;
  double end;
};

/// A segment starts above the threshold and ends once the score has stayed well below it for a while,
/// so that a score that wavers, or a stop between two syllables, does not split it.
class Segmenter {
 public:
  explicit Segmenter(double threshold) : threshold_(threshold) {}

  /// Takes the next chunk's score, and returns the segment that this ends, if any.
  std::optional<TimeRange> push(TimeRange chunk, double score);
  /// Ends the segment in progress, if any.
  std::optional<TimeRange> finish();

 private:
  double threshold_;
  std::optional<TimeRange> open_;
};

}  // namespace legato::cli
