// Audio files and pipes as mono samples at the model's rate.
#pragma once

#include <samplerate.h>
#include <sndfile.h>

#include <cstdio>
#include <legato/tensor.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace legato::cli {

constexpr int default_sample_rate = 16000;

/// How audio is read and cut into calls, as typed on the command line.
struct AudioArguments {
  std::optional<std::string> pcm;  ///< s16le or f32le: there is no header, and one channel at the model's rate.
  std::optional<int> rate, channel;
  std::optional<Index> chunk;
  Index context = 0;
  std::optional<std::string> stft;  ///< The window.

  int model_rate() const { return rate.value_or(default_sample_rate); }
};

using SoundFile = std::unique_ptr<SNDFILE, decltype(&sf_close)>;

/// libsndfile's format for samples with no header.
int raw_format(std::string_view pcm);

class AudioReader {
 public:
  /// A path of "-" is standard input. Audio at another rate than the usual one is refused unless a rate is given.
  AudioReader(const std::string& path, const AudioArguments& arguments);
  AudioReader(const AudioReader&) = delete;  // The resampler points back here.
  AudioReader& operator=(const AudioReader&) = delete;

  const std::string& name() const { return name_; }
  /// In whole seconds, unless it is live.
  Index duration() const { return info_.frames / info_.samplerate; }
  /// Whether samples may still be arriving, as on a pipe.
  bool is_live() const { return is_live_; }
  int descriptor() const { return fileno(source_.get()); }

  /// Waits until `samples` is full or the audio ends, and returns how many there are.
  std::size_t read(std::span<float> samples);

 private:
  void open(const std::string& path, const AudioArguments& arguments);
  void require_all_read() const;
  /// One channel of the next frames, or else the mean of all, at the recorded rate.
  std::size_t read_mono(std::span<float> samples) noexcept;
  static long refill_resampler(void* self, float** samples) noexcept;

  std::string name_;
  std::unique_ptr<FILE, int (*)(FILE*)> source_{nullptr, std::fclose};
  bool is_live_ = false;
  SF_INFO info_{};
  SoundFile file_{nullptr, sf_close};
  std::optional<int> channel_;
  std::vector<float> frames_;
  sf_count_t position_ = 0;

  std::unique_ptr<SRC_STATE, decltype(&src_delete)> resampler_{nullptr, src_delete};
  double ratio_ = 1;
  std::vector<float> resampler_input_;
};

}  // namespace legato::cli
