// How audio enters a model: through which input, in what shape and at what rate.
#pragma once

#include <legato/legato.hpp>
#include <optional>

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

}  // namespace legato::cli
