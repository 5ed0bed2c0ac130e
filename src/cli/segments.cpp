#include "segments.hpp"

#include <cmath>
#include <utility>

namespace legato::cli {
namespace {

constexpr double hysteresis = 0.3;  // A fraction of the threshold.
constexpr double shortest_gap_seconds = 0.25;

}  // namespace

std::optional<TimeRange> Segmenter::push(TimeRange chunk, double score) {
  if (!open_) {
    if (score > threshold_) open_ = chunk;
  } else if (score > threshold_ - hysteresis * std::abs(threshold_)) {
    open_->end = chunk.end;
  } else if (chunk.end - open_->end >= shortest_gap_seconds) {
    return finish();
  }
  return std::nullopt;
}

std::optional<TimeRange> Segmenter::finish() { return std::exchange(open_, std::nullopt); }

}  // namespace legato::cli
