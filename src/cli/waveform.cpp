#include "waveform.hpp"

#include <algorithm>
#include <utility>

#include "errors.hpp"
#include "options.hpp"
#include "summary.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

Port with_shape(Port input, const Extents& sizes) {
  std::vector<Axis> axes = input.shape.value_or(std::vector<Axis>(sizes.size()));
  if (axes.size() != sizes.size()) {
    fail("--shape gives {} sizes, but input '{}' is {}", sizes.size(), input.name, to_string(input));
  }
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] >= 0) axes[axis].size = sizes[axis];
  }
  input.shape = axes;
  return input;
}

Index window_length(const Port& input, const Axis& time, std::optional<Index> chunk, Index context) {
  if (!time.size) {
    if (!chunk)
      fail(
          "input '{}' is {}, of any length; give one with --chunk, and --context if the model wants earlier samples "
          "too",
          input.name, to_string(input));
    return context + *chunk;
  }
  if (chunk && context + *chunk != *time.size) {
    fail("input '{}' takes {} samples, but --chunk {} and --context {} make {}", input.name, *time.size, *chunk,
         context, context + *chunk);
  }
  if (context >= *time.size) {
    fail("input '{}' takes {} samples, so --context {} leaves no room for new ones", input.name, *time.size, context);
  }
  return *time.size;
}

/// The bins of an input that holds one frame of them, each as a real and an imaginary part.
std::optional<Index> bins_of(const Port& input) {
  Extents sizes;
  for (const Axis& axis : input.shape.value())
    if (axis.size.value_or(1) != 1) sizes.push_back(axis.size.value());
  if (input.dtype != DType::f32 || sizes.size() != 2 || sizes[0] < 2 || sizes[1] != 2) return {};
  return sizes[0];
}

int sample_axis(const Port& input) {
  const std::vector<Axis>& axes = input.shape.value();
  const auto refuse = [&] {
    fail("input '{}' is {}, which is not one channel of float32 samples{}", input.name, to_string(input),
         bins_of(input) ? "; if it is a spectrum, name its window with --stft" : "");
  };
  if (input.dtype != DType::f32 || axes.empty()) refuse();

  std::size_t time = axes.size() - 1;
  while (time > 0 && axes[time].size == 1) --time;
  for (const Axis& axis : std::span(axes).first(time)) {
    if (axis.size.value_or(1) != 1) refuse();
  }
  return static_cast<int>(time);
}

AudioInput spectrum_input(const Port& input, const AudioArguments& arguments) {
  const std::optional<Index> bins = bins_of(input);
  if (!bins) fail("--stft needs an input of float32[bins, 2], but '{}' is {}", input.name, to_string(input));
  const Index half = *bins - 1;
  const Index hop = arguments.chunk.value_or(half);
  if (hop > half) fail("frames of {} samples must overlap by half, so --chunk is at most {}", 2 * half, half);
  Extents shape;
  for (const Axis& axis : input.shape.value()) shape.push_back(axis.size.value_or(1));
  return {.name = input.name, .shape = shape, .chunk = hop, .context = 2 * half - hop, .stft = arguments.stft};
}

}  // namespace

bool is_sample_rate(const Port& input) {
  const bool named = input.name == "sr" || input.name == "sample_rate" || input.name == "sampling_rate";
  const bool scalar =
      !input.shape || std::ranges::all_of(*input.shape, [](const Axis& axis) { return axis.size == 1; });
  return named && scalar && !is_floating(input.dtype) && input.dtype != DType::boolean;
}

void fix_sample_rate(const std::vector<Port>& inputs, int rate, Options& options) {
  for (const Port& input : inputs) {
    if (!is_sample_rate(input)) continue;
    const Tensor& value =
        options.constants.try_emplace(input.name, shaped_for(input, Tensor::scalar(rate))).first->second;
    if (value.cast(DType::f64).as<double>()[0] != rate) {
      fail("--set {}={} contradicts audio at {} Hz; give --rate instead", input.name, summarize(value), rate);
    }
  }
}

Port find_audio_input(std::vector<Port> unfed, const Options& options) {
  std::erase_if(unfed, [&](const Port& input) {
    return options.constants.contains(input.name) ||
           std::ranges::find(options.state, input.name, &StatePair::input) != options.state.end();
  });
  if (unfed.empty()) fail("the model has no input left for the audio");
  if (unfed.size() > 1) {
    fail("the audio feeds one input, but the model needs {}; fix the others with --set or pair them with --state",
         quoted_names(unfed));
  }
  const Port& input = unfed.front();
  const auto given = options.shapes.find(input.name);
  return given == options.shapes.end() ? input : with_shape(input, given->second);
}

AudioInput audio_input(Port input, const AudioArguments& arguments, bool is_any_length) {
  if (!input.shape) fail("the model does not give the shape of '{0}'; give it with --shape {0}=SIZE,...", input.name);
  if (arguments.stft) return spectrum_input(input, arguments);
  const int time = sample_axis(input);
  if (is_any_length) (*input.shape)[time].size.reset();
  Extents shape(input.shape->size(), 1);
  shape[time] = window_length(input, (*input.shape)[time], arguments.chunk, arguments.context);
  return {input.name, shape, shape[time] - arguments.context, arguments.context, time};
}

AudioInput settle_audio_input(const Model& model, Options& options, const AudioArguments& arguments,
                              bool is_any_length) {
  // The audio's input is what the states leave over, and its shape must be known to compile.
  if (std::exchange(options.auto_state, false)) options.state = model.find_state();
  fix_sample_rate(model.inputs(), arguments.model_rate(), options);
  AudioInput input = audio_input(find_audio_input(model.inputs(), options), arguments, is_any_length);
  options.shapes[input.name] = input.shape;
  if (is_any_length) options.time_axis[input.name] = input.time;
  return input;
}

}  // namespace legato::cli
