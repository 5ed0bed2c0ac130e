// How audio enters a model: through which input, in what shape and at what rate.
#pragma once

#include <algorithm>
#include <legato/legato.hpp>
#include <optional>

#include "audio.hpp"

namespace legato::cli {

constexpr int default_sample_rate = 16000;

/// Whether this is an integer scalar with one of the usual names for the sample rate.
bool is_sample_rate(const Port& input);

/// Makes the sample rates among the inputs constants.
void fix_sample_rate(const std::vector<Port>& inputs, int rate, Options& options);

/// The one input that is neither a constant nor a state, with any sizes that `options` fixes.
Port find_audio_input(std::vector<Port> inputs, const Options& options);

/// The shape that holds `context + chunk` samples on the input's last axis that is long or open.
/// Without a chunk, that axis must be fixed.
Extents window_shape(const Port& input, int time, std::optional<Index> chunk, Index context);

/// The last axis that is long or open.
int sample_axis(const Port& input);

/// How audio is cut into calls, as typed on the command line.
struct AudioArguments {
  std::optional<std::string> pcm;
  std::optional<int> rate;
  std::optional<Index> chunk;
  Index context = 0;
};

/// Throws if the audio is not at the usual rate and no rate was given.
void require_known_rate(const AudioReader& audio, const AudioArguments& arguments);

struct AudioInput {
  std::string name;
  Extents shape;
  int time;
};

/// Settles the options' states, sample rates and the audio's shape, and with `is_any_length` its time axis.
AudioInput settle_audio_input(const Model& model, Options& options, const AudioArguments& arguments,
                              bool is_any_length = false);

/// The samples of one call: the context, then the new chunk.
class Window {
 public:
  Window(Extents shape, Index context) : samples_(DType::f32, std::move(shape)), context_(context) {}

  /// Slides on by a chunk, padded with zeros at the audio's end. Returns the number of new samples.
  Index advance(AudioReader& audio) {
    const std::span<float> samples = samples_.as<float>();
    std::shift_left(samples.begin(), samples.end(), chunk_size());
    const std::span<float> chunk = samples.subspan(context_);
    const std::size_t count = audio.read(chunk);
    std::ranges::fill(chunk.subspan(count), 0.0F);
    return static_cast<Index>(count);
  }

  Index chunk_size() const { return samples_.size() - context_; }
  const Tensor& samples() const { return samples_; }

 private:
  Tensor samples_;
  Index context_;
};

}  // namespace legato::cli
