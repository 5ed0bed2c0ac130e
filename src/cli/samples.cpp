#include "samples.hpp"

#include <algorithm>
#include <utility>

#include "errors.hpp"
#include "feeds.hpp"
#include "files.hpp"
#include "window.hpp"

namespace legato::cli {
namespace {

/// The arrays are one call's inputs, or all have one more axis in front, which counts the calls.
void add_calls(const std::string& file, const ImageArguments& images, const Program& program,
               std::vector<Sample>& samples) {
  const std::vector<Array> arrays = read_feeds({{file}, images}, program);
  const auto is_stacked = [&](const Array& array) {
    const auto port = std::ranges::find(program.inputs(), array.name, &Port::name);
    return port != program.inputs().end() && array.tensor.shape().size() == port->shape.value().size() + 1;
  };
  if (arrays.empty() || !std::ranges::all_of(arrays, is_stacked)) {
    Sample& sample = samples.emplace_back();
    for (const auto& [name, tensor] : arrays) sample[name] = tensor;
    return;
  }
  const auto count = static_cast<std::size_t>(arrays[0].tensor.shape()[0]);
  samples.resize(samples.size() + count);
  for (const auto& [name, tensor] : arrays) {
    if (std::cmp_not_equal(tensor.shape()[0], count))
      fail("{}: '{}' holds {} calls, but '{}' holds {}", file, name, tensor.shape()[0], arrays[0].name, count);
    for (std::size_t i = 0; i < count; ++i)
      samples[samples.size() - count + i][name] = Tensor(TensorView(
          tensor.dtype(), std::span(tensor.shape()).subspan(1), tensor.data() + i * (tensor.bytes() / count)));
  }
}

void add_audio(const std::string& file, const AudioInput& input, const AudioArguments& arguments,
               std::vector<Sample>& samples) {
  AudioReader audio(file, arguments);
  const std::size_t before = samples.size();
  for (Window window(input); window.advance(audio) > 0;) samples.push_back({{input.name, Tensor(window.contents())}});
  if (samples.size() == before) fail("{} holds no samples", audio.name());
}

}  // namespace

Options options_for(const Model& model, const ModelArguments& arguments, const SampleArguments& given) {
  Options options = options_for(model, arguments);
  const auto has_arrays = [](const std::string& file) {
    return extension_of(file) == ".npy" || extension_of(file) == ".npz" || is_image(file);
  };
  std::optional<AudioInput> audio;
  if (!std::ranges::all_of(given.files, has_arrays)) audio = settle_audio_input(model, options, given);
  std::optional<Program> ports;
  if (std::ranges::any_of(given.files, has_arrays)) {
    Options plain = options;
    plain.device = "reference";
    plain.precision = "f32";
    ports = compile(model, plain);
  }
  for (const std::string& file : given.files) {
    if (has_arrays(file)) add_calls(file, given.images, ports.value(), options.samples);
    else add_audio(file, audio.value(), given, options.samples);
  }
  options.fixed = given.fixed;
  options.fixed.input_scales = numbers_for("--input-scale", given.input_scales);
  options.fixed.state_ranges = numbers_for("--state-range", given.state_ranges);
  return options;
}

}  // namespace legato::cli
