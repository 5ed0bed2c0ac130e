#include "listener.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "errors.hpp"
#include "meter.hpp"
#include "reused_outputs.hpp"
#include "summary.hpp"

namespace legato::cli {
namespace {

volatile std::sig_atomic_t caught_signal = 0;
volatile std::sig_atomic_t live_descriptor = -1;

void end_input(int signal) {
  caught_signal = signal;
  // A read that waits for a silent pipe starts again, and now finds an end.
  if (live_descriptor >= 0) dup2(open("/dev/null", O_RDONLY), live_descriptor);
}

/// The same signal a second time ends the process at once.
void catch_requests_to_stop(const AudioReader& audio) {
  if (audio.is_live()) live_descriptor = audio.descriptor();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = end_input;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(signal, &action, nullptr);
  }
}

void require_rate(const Program& program, const std::string& path, int rate) {
  for (const auto& [name, value] : program.constants()) {
    if (value && value->size() == 1 && is_sample_rate({name, value->dtype()}) &&
        value->cast(DType::f64).as<double>()[0] != rate)
      fail("{} was compiled with {}={}, which contradicts audio at {} Hz; give that rate with --rate", path, name,
           summarize(*value), rate);
  }
}

}  // namespace

Listener Listener::open(const StreamArguments& arguments) {
  const std::string& path = arguments.model.path;
  if (!is_compiled_file(path)) {
    const Model model = load(path);
    Options options = options_for(model, arguments.model);
    const AudioInput input = settle_audio_input(model, options, arguments, arguments.has_time_axis);
    return {compile(model, options), input, {}, arguments};
  }
  const Program program = load_compiled(arguments.model);
  require_rate(program, path, arguments.model_rate());
  Options given{.shapes = shapes_for(arguments.model)};
  fix_sample_rate(program.inputs(), arguments.model_rate(), given);
  const Port input = find_audio_input(program.inputs(), given);
  if (arguments.has_time_axis && !input.time_axis) fail("{} was compiled without a time axis", path);
  if (input.time_axis && (arguments.context > 0 || arguments.stft || arguments.segment_threshold))
    fail("{} has a time axis, which goes with none of --context, --stft and --segments", path);
  for (auto& [name, value] : given.constants) value = value.cast(input_named(program.inputs(), name, path).dtype);
  return {program, audio_input(input, arguments, false), given.constants, arguments};
}

Listener::Listener(Program program, const AudioInput& input, std::map<std::string, Tensor> rates,
                   const StreamArguments& arguments)
    : program_(std::move(program)),
      input_(input),
      rates_(std::move(rates)),
      rate_(arguments.model_rate()),
      audio_(arguments.audio, arguments),
      window_(input) {}

void Listener::play(const Hear& hear, Index silence, bool shows_progress) {
  const bool has_time_axis = !program_.final_outputs().empty();
  Stream stream = program_.stream();
  ReusedOutputs outputs(program_);
  Extents shape = input_.shape;
  std::vector<NamedInput> inputs{{input_.name, {}}};
  for (const auto& [name, value] : rates_) inputs.push_back({name, value});
  Meter meter("second");
  catch_requests_to_stop(audio_);

  for (Index start = 0; caught_signal == 0; start += input_.chunk) {
    const Index count = window_.advance(audio_);
    length_ += count;
    if (length_ == 0 && caught_signal == 0) fail("{} holds no samples", audio_.name());
    if (length_ == 0 || start >= length_ + silence) break;
    if (has_time_axis) shape[input_.time] = count;
    inputs[0].tensor = TensorView(DType::f32, shape, window_.contents().data);
    const Stopwatch call;
    stream.run(inputs, outputs);
    calls_.add(call.elapsed());

    hear(start, start + count, program_.outputs(), outputs.tensors());
    if (audio_.is_live()) std::fflush(stdout);
    else if (shows_progress) meter.show(length_ / rate_, audio_.duration());
  }
  if (caught_signal != 0 && (!audio_.is_live() || length_ == 0)) throw Interruption(caught_signal);
  if (!has_time_axis) return;
  std::vector<Tensor> tail;
  for (const auto& [name, tensor] : stream.finish()) tail.push_back(tensor);
  hear(length_, length_, program_.final_outputs(), tail);
}

void Listener::print_speed() const {
  const Duration chunk = Duration(std::chrono::seconds(input_.chunk)) / rate_;
  const double real_time_factor = std::chrono::duration<double>(calls_.total()) / (chunk * calls_.count());
  fmt::print(stderr, "{} x {} of audio: {} per chunk (median), real-time factor {:.2g}\n", calls_.count(),
             format_duration(chunk), format_duration(calls_.quantile(0.5)), real_time_factor);
}

}  // namespace legato::cli
