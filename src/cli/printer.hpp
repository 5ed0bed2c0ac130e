#pragma once

#include <legato/legato.hpp>

#include "segments.hpp"

namespace legato::cli {

/// Prints a line per chunk or, given a threshold, a line per segment.
class Printer {
 public:
  Printer(std::optional<double> threshold, bool prints_json);

  void add(TimeRange chunk, const std::vector<Port>& outputs, const std::vector<Tensor>& results);
  void finish();

 private:
  void print_segment(std::optional<TimeRange> segment);

  std::optional<Segmenter> segmenter_;
  bool prints_json_, found_speech_ = false;
};

}  // namespace legato::cli
