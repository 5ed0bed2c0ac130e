// How audio enters a model: through which input, in what shape and at what rate.
#pragma once

#include <legato/legato.hpp>
#include <optional>

#include "audio.hpp"

namespace legato::cli {

/// Whether this is an integer scalar with one of the usual names for the sample rate.
bool is_sample_rate(const Port& input);

/// Makes the sample rates among the inputs constants.
void fix_sample_rate(const std::vector<Port>& inputs, int rate, Options& options);

/// The one input that is neither a constant nor a state, with any sizes that `options` fixes.
Port find_audio_input(std::vector<Port> inputs, const Options& options);

struct AudioInput {
  std::string name;
  Extents shape;
  Index chunk, context;
  int time = 0;                       ///< The axis of the samples.
  std::optional<std::string> stft{};  ///< With a window's name, the input is the spectrum of those samples.
};

/// The samples lie along the input's last axis that is long or open. Without a chunk, that axis must be fixed.
AudioInput audio_input(Port input, const AudioArguments& arguments, bool is_any_length);

/// Settles the options' states, sample rates and the audio's shape, and with `is_any_length` its time axis.
AudioInput settle_audio_input(const Model& model, Options& options, const AudioArguments& arguments,
                              bool is_any_length = false);

}  // namespace legato::cli
