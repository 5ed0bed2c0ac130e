#include <algorithm>
#include <cstdio>

#include "audio.hpp"
#include "errors.hpp"
#include "npz.hpp"
#include "recording.hpp"
#include "reused_outputs.hpp"
#include "segments.hpp"
#include "summary.hpp"
#include "timing.hpp"
#include "verbs.hpp"
#include "waveform.hpp"

namespace legato::cli {
namespace {

/// Prints a line per chunk or, given a threshold, a line per segment.
class Printer {
 public:
  Printer(std::vector<Port> outputs, std::optional<double> threshold) : outputs_(std::move(outputs)) {
    if (!threshold) return;
    if (outputs_.empty()) fail("--segments needs an output that is not a state");
    segmenter_.emplace(*threshold);
  }

  void add(TimeRange chunk, const std::vector<Tensor>& results) {
    if (segmenter_) {
      print_segment(segmenter_->push(chunk, score_of(results.front())));
      return;
    }
    fmt::print("{:.3f}", chunk.start);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results.size() > 1) fmt::print("  {}:", outputs_[i].name);
      fmt::print(" {}", summarize(results[i]));
    }
    fmt::print("\n");
  }

  void finish() {
    if (segmenter_) print_segment(segmenter_->finish());
    if (segmenter_ && !found_speech_) fmt::print("no speech\n");
    std::fflush(stdout);
  }

 private:
  double score_of(const Tensor& output) const {
    if (output.size() != 1) {
      fail("--segments needs one value per chunk, but output '{}' is {}", outputs_.front().name, to_string(output));
    }
    return output.cast(DType::f64).as<double>()[0];
  }

  void print_segment(std::optional<TimeRange> segment) {
    if (!segment) return;
    fmt::print("speech from {:.2f} s to {:.2f} s\n", segment->start, segment->end);
    found_speech_ = true;
  }

  std::vector<Port> outputs_;
  std::optional<Segmenter> segmenter_;
  bool found_speech_ = false;
};

/// What look-ahead held back, and the outputs that describe the end.
void finish_sequence(const Program& program, Stream& instance, TimeRange end, Recording& recording) {
  const Outputs tail = instance.finish();
  std::vector<Tensor> tensors;
  for (const Port& output : program.final_outputs()) {
    if (output.time_axis) recording.add(output, tensors.emplace_back(tail[output.name]));
    else recording.add_whole(output, tensors.emplace_back(tail[output.name]));
  }
  Printer(program.final_outputs(), {}).add(end, tensors);
}

/// A program, and how audio goes into it.
struct Listener {
  Program program;
  std::string input;
  Extents shape;
  int time;
  std::map<std::string, Tensor> rates{};  ///< Inputs that each call must bring.
};

Listener from_model(const StreamArguments& arguments) {
  const Model model = load(arguments.model.path);
  Options options = options_for(model, arguments.model);
  const auto [input, shape, time] = settle_audio_input(model, options, arguments, arguments.has_time_axis);
  return {compile(model, options), input, shape, time};
}

Listener from_compiled_file(const StreamArguments& arguments, int rate) {
  const Program program = load_compiled(arguments.model);
  Options given{.shapes = shapes_for(arguments.model)};
  for (const auto& [name, value] : program.constants()) {
    if (value && value->size() == 1 && is_sample_rate({name, value->dtype()}) &&
        value->cast(DType::f64).as<double>()[0] != rate)
      fail("{} was compiled with {}={}, which contradicts audio at {} Hz; give that rate with --rate",
           arguments.model.path, name, summarize(*value), rate);
  }
  fix_sample_rate(program.inputs(), rate, given);
  const Port input = find_audio_input(program.inputs(), given);
  if (arguments.has_time_axis && !input.time_axis) fail("{} was compiled without a time axis", arguments.model.path);
  if (input.time_axis && arguments.context > 0)
    fail("{} has a time axis, so it keeps its own context", arguments.model.path);
  const int time = sample_axis(input);
  for (const Port& port : program.inputs())
    if (given.constants.contains(port.name)) given.constants[port.name] = given.constants[port.name].cast(port.dtype);
  return {program, input.name, window_shape(input, time, arguments.chunk, arguments.context), time, given.constants};
}

void print_speed(const Timings& calls, Index chunk_size, int rate) {
  const Duration chunk = Duration(std::chrono::seconds(chunk_size)) / rate;
  const double real_time_factor = std::chrono::duration<double>(calls.total()) / (chunk * calls.count());
  fmt::print(stderr, "{} x {} of audio: {} per chunk (median), real-time factor {:.2g}\n", calls.count(),
             format_duration(chunk), format_duration(calls.quantile(0.5)), real_time_factor);
}

}  // namespace

void stream(const StreamArguments& arguments) {
  if (arguments.output) require_room(*arguments.output, arguments.model);
  const int rate = arguments.rate.value_or(default_sample_rate);

  const auto [program, input, shape, time, rates] =
      is_compiled_file(arguments.model.path) ? from_compiled_file(arguments, rate) : from_model(arguments);
  const bool has_time_axis = !program.final_outputs().empty();

  AudioReader audio(arguments.audio, arguments.pcm, rate);
  require_known_rate(audio, arguments);

  Window window(shape, arguments.context);
  Stream instance = program.stream();
  ReusedOutputs outputs(program);
  Printer printer(program.outputs(), arguments.segment_threshold);
  Recording recording;
  Extents fed = shape;
  std::vector<NamedInput> inputs{{input, {}}};
  for (const auto& [name, value] : rates) inputs.push_back({name, value});
  Timings calls;

  const auto seconds = [rate](Index samples) { return static_cast<double>(samples) / rate; };
  Index position = 0;
  while (const Index count = window.advance(audio)) {
    if (has_time_axis) fed[time] = count;
    inputs[0].tensor = TensorView(DType::f32, fed, window.samples().data());
    const Stopwatch call;
    instance.run(inputs, outputs);
    calls.add(call.elapsed());

    printer.add({seconds(position), seconds(position + count)}, outputs.tensors());
    if (audio.is_live()) std::fflush(stdout);
    for (std::size_t i = 0; arguments.output && i < program.outputs().size(); ++i)
      recording.add(program.outputs()[i], outputs.tensors()[i]);
    position += count;
  }
  if (position == 0) fail("{} holds no samples", audio.name());

  if (has_time_axis) finish_sequence(program, instance, {seconds(position), seconds(position)}, recording);
  printer.finish();
  if (arguments.output) recording.save(*arguments.output);
  print_speed(calls, window.chunk_size(), rate);
  warn_of_saturation(program);
}

}  // namespace legato::cli
