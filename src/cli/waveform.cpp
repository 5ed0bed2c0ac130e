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
    if (!chunk) fail("input '{}' is {}, of any length; give one with --chunk", input.name, to_string(input));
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

int sample_axis(const Port& input) {
  if (!input.shape) fail("the model does not give the shape of '{0}'; give it with --shape {0}=SIZE,...", input.name);
  const std::vector<Axis>& axes = *input.shape;
  const auto refuse = [&] {
    fail("input '{}' is {}, which is not one channel of float32 samples", input.name, to_string(input));
  };
  if (input.dtype != DType::f32 || axes.empty()) refuse();

  std::size_t time = axes.size() - 1;
  while (time > 0 && axes[time].size == 1) --time;
  for (const Axis& axis : std::span(axes).first(time)) {
    if (axis.size.value_or(1) != 1) refuse();
  }
  return static_cast<int>(time);
}

Extents window_shape(const Port& input, int time, std::optional<Index> chunk, Index context) {
  Extents shape(input.shape.value().size(), 1);
  shape[time] = window_length(input, input.shape.value()[time], chunk, context);
  return shape;
}

void require_known_rate(const AudioReader& audio, const AudioArguments& arguments) {
  if (!arguments.rate && audio.recorded_rate() != default_sample_rate) {
    fail("{} is at {} Hz, and the model does not say which rate it expects; give that with --rate, such as --rate {}",
         audio.name(), audio.recorded_rate(), default_sample_rate);
  }
}

AudioInput settle_audio_input(const Model& model, Options& options, const AudioArguments& arguments,
                              bool is_any_length) {
  // The audio's input is what the states leave over, and its shape must be known to compile.
  if (std::exchange(options.auto_state, false)) options.state = model.find_state();
  fix_sample_rate(model.inputs(), arguments.rate.value_or(default_sample_rate), options);
  Port input = find_audio_input(model.inputs(), options);
  const int time = sample_axis(input);
  if (is_any_length) input.shape.value()[time].size.reset();
  const Extents shape = options.shapes[input.name] = window_shape(input, time, arguments.chunk, arguments.context);
  if (is_any_length) options.time_axis[input.name] = time;
  return {input.name, shape, time};
}

}  // namespace legato::cli
