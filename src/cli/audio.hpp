// Audio files and pipes as mono samples at the model's rate.
#pragma once

#include <samplerate.h>
#include <sndfile.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace legato::cli {

class AudioReader {
 public:
  /// A path of "-" is standard input. With `pcm` ("s16le" or "f32le") the input has no header and is
  /// taken to be mono at `rate`.
  AudioReader(const std::string& path, const std::optional<std::string>& pcm, int rate);
  AudioReader(const AudioReader&) = delete;  // The resampler points back here.
  AudioReader& operator=(const AudioReader&) = delete;

  const std::string& name() const { return name_; }
  /// The rate before resampling.
  int recorded_rate() const { return info_.samplerate; }
  /// Whether samples may still be arriving, as on a pipe.
  bool is_live() const { return info_.seekable == 0; }

  /// Waits until `samples` is full or the audio ends, and returns how many there are.
  std::size_t read(std::span<float> samples);

 private:
  /// Averages the channels of the next frames, at the recorded rate.
  std::size_t read_mono(std::span<float> samples) noexcept;
  static long refill_resampler(void* self, float** samples) noexcept;

  std::string name_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, decltype(&sf_close)> file_{nullptr, sf_close};
  std::vector<float> frames_;

  std::unique_ptr<SRC_STATE, decltype(&src_delete)> resampler_{nullptr, src_delete};
  double ratio_ = 1;
  std::vector<float> resampler_input_;
};

}  // namespace legato::cli
