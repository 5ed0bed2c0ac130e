#include <algorithm>
#include <cstdio>

#include "audio.hpp"
#include "errors.hpp"
#include "npz.hpp"
#include "reused_outputs.hpp"
#include "segments.hpp"
#include "summary.hpp"
#include "timing.hpp"
#include "verbs.hpp"
#include "waveform.hpp"

namespace legato::cli {
namespace {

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

/// One output's results, stacked along a new first axis.
class Stack {
 public:
  explicit Stack(const Port& output) : name_(output.name), dtype_(output.dtype) {}

  void add(const Tensor& result) {
    if (count_++ == 0) shape_ = result.shape();
    if (result.shape() != shape_) {
      fail("cannot stack output '{}': it was {} and is now {}", name_, to_string(TensorView(dtype_, shape_, nullptr)),
           to_string(result));
    }
    bytes_.insert(bytes_.end(), result.data(), result.data() + result.bytes());
  }

  Array array() const {
    Extents shape = shape_;
    shape.insert(shape.begin(), count_);
    return {name_, Tensor(TensorView(dtype_, shape, bytes_.data()))};
  }

 private:
  std::string name_;
  DType dtype_;
  Extents shape_;
  Index count_ = 0;
  std::vector<std::byte> bytes_;
};

void save(const std::string& path, const std::vector<Stack>& stacks) {
  std::vector<Array> arrays(stacks.size());
  std::ranges::transform(stacks, arrays.begin(), &Stack::array);
  write_npz(path, arrays);
}

void print_speed(const Timings& calls, Index chunk_size, int rate) {
  const Duration chunk = Duration(std::chrono::seconds(chunk_size)) / rate;
  const double real_time_factor = std::chrono::duration<double>(calls.total()) / (chunk * calls.count());
  fmt::print(stderr, "{} x {} of audio: {} per chunk (median), real-time factor {:.2g}\n", calls.count(),
             format_duration(chunk), format_duration(calls.quantile(0.5)), real_time_factor);
}

}  // namespace

void stream(const StreamArguments& arguments) {
  if (arguments.output) require_writable(*arguments.output);
  const int rate = arguments.rate.value_or(default_sample_rate);

  const Model model = load(arguments.model.path);
  Options options = options_for(model, arguments.model);
  // The audio's input is what the states leave over, and its shape must be known to compile.
  if (std::exchange(options.auto_state, false)) options.state = model.find_state();
  fix_sample_rate(model, rate, options);
  const Port input = find_audio_input(model, options);
  const Extents shape = options.shapes[input.name] = window_shape(input, arguments.chunk, arguments.context);
  const Program program = compile(model, options);

  AudioReader audio(arguments.audio, arguments.pcm, rate);
  if (!arguments.rate && audio.recorded_rate() != rate) {
    fail("{} is at {} Hz, and the model does not say which rate it expects; give that with --rate, such as --rate {}",
         audio.name(), audio.recorded_rate(), default_sample_rate);
  }

  Window window(shape, arguments.context);
  Stream instance = program.stream();
  ReusedOutputs outputs(program);
  Printer printer(program.outputs(), arguments.segment_threshold);
  std::vector<Stack> stacks;
  if (arguments.output) stacks = std::vector<Stack>(program.outputs().begin(), program.outputs().end());
  Timings calls;

  const auto seconds = [rate](Index samples) { return static_cast<double>(samples) / rate; };
  Index position = 0;
  while (const Index count = window.advance(audio)) {
    const Stopwatch call;
    instance.run({window.samples().view()}, outputs);
    calls.add(call.elapsed());

    printer.add({seconds(position), seconds(position + count)}, outputs.tensors());
    if (audio.is_live()) std::fflush(stdout);
    for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i].add(outputs.tensors()[i]);
    position += count;
  }
  if (position == 0) fail("{} holds no samples", audio.name());

  printer.finish();
  if (arguments.output) save(*arguments.output, stacks);
  print_speed(calls, window.chunk_size(), rate);
}

}  // namespace legato::cli
