#pragma once

#include <functional>

#include "timing.hpp"
#include "verbs.hpp"
#include "window.hpp"

namespace legato::cli {

/// One stream of a program, and the audio that goes into it.
class Listener {
 public:
  /// Gets the samples that a call began and ended at, and its results. The last of a time axis has the tail.
  using Hear = std::function<void(Index start, Index end, const std::vector<Port>&, const std::vector<Tensor>&)>;

  static Listener open(const StreamArguments& arguments);

  /// Runs until `silence` samples after the audio's end. A signal ends live audio, and is otherwise an `Interruption`.
  void play(const Hear& hear, Index silence, bool shows_progress);
  void print_speed() const;

  const Program& program() const { return program_; }
  Window& window() { return window_; }
  /// The samples read so far.
  Index length() const { return length_; }

 private:
  Listener(Program program, const AudioInput& input, std::map<std::string, Tensor> rates,
           const StreamArguments& arguments);

  Program program_;
  AudioInput input_;
  std::map<std::string, Tensor> rates_;  // Inputs that each call must bring.
  int rate_;
  AudioReader audio_;
  Window window_;
  Timings calls_;
  Index length_ = 0;
};

}  // namespace legato::cli
