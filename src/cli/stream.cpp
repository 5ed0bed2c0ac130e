#include <unistd.h>

#include <algorithm>

#include "audio_out.hpp"
#include "errors.hpp"
#include "listener.hpp"
#include "printer.hpp"
#include "recording.hpp"
#include "summary.hpp"

namespace legato::cli {
namespace {

void print_outputs(Listener& listener, const StreamArguments& arguments) {
  Printer printer(arguments.segment_threshold, arguments.model.prints_json);
  Recording recording;
  const double rate = arguments.model_rate();
  const auto hear = [&](Index start, Index end, const std::vector<Port>& outputs, const std::vector<Tensor>& results) {
    printer.add({static_cast<double>(start) / rate, static_cast<double>(end) / rate}, outputs, results);
    for (std::size_t i = 0; arguments.output && i < outputs.size(); ++i) {
      if (start == end && !outputs[i].time_axis) recording.add_whole(outputs[i], results[i]);
      else recording.add(outputs[i], results[i]);
    }
  };
  // A line for each chunk shows the progress itself.
  listener.play(hear, 0, arguments.segment_threshold || isatty(STDOUT_FILENO) == 0);
  printer.finish();
  if (arguments.output) recording.save(*arguments.output);
}

/// The first output, in step with the input and no longer than that.
void give_audio(Listener& listener, const SampleSink& sink) {
  if (listener.program().outputs().empty()) fail("audio needs an output that is not a state");
  const Port& output = listener.program().outputs().front();
  Index position = -listener.window().lag();
  const auto hear = [&](Index, Index, const std::vector<Port>& outputs, const std::vector<Tensor>& results) {
    const Tensor& result = results[std::ranges::find(outputs, output.name, &Port::name) - outputs.begin()];
    const std::span<const float> samples = listener.window().samples_from(output, result);
    const auto place_of = [&](Index at) { return std::clamp<Index>(at - position, 0, std::ssize(samples)); };
    sink(samples.first(place_of(listener.length())).subspan(place_of(0)));
    position += std::ssize(samples);
  };
  listener.play(hear, listener.window().lag(), true);
  if (output.time_axis && (position > listener.length() || position + listener.program().delay() < listener.length())) {
    fail("output '{}' has {} values for {} samples, so its rate is in doubt; save it as .npz", output.name, position,
         listener.length());
  }
}

}  // namespace

void stream(const StreamArguments& arguments) {
  const std::string output = arguments.output.value_or("");
  const bool is_audio = takes_audio(output);
  if (is_audio && (arguments.segment_threshold || (output == "-" && arguments.model.prints_json)))
    throw UsageError("audio goes out with no --segments, and on standard output with no --json");
  if (!is_audio) require_archive_name(output, ".npz, .wav, .flac or .ogg");
  if (arguments.output && output != "-") require_room(output, arguments.model, {arguments.audio});

  Listener listener = Listener::open(arguments);
  if (is_audio) write_audio(output, arguments, [&](const SampleSink& sink) { give_audio(listener, sink); });
  else print_outputs(listener, arguments);
  if (is_audio && arguments.model.prints_json) Json().set("file", output).print();
  listener.print_speed();
  warn_of_saturation(listener.program());
}

}  // namespace legato::cli
