#include <algorithm>

#include "errors.hpp"
#include "files.hpp"
#include "made_up.hpp"
#include "meter.hpp"
#include "reused_outputs.hpp"
#include "summary.hpp"
#include "timing.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

/// A time means little unless the user chose the sizes.
void require_sizes(const Program& program, const std::vector<Array>& feeds, const Shapes& shapes) {
  const auto is_open = [](const Axis& axis) { return !axis.size; };
  for (const Port& input : program.inputs()) {
    if (std::ranges::count(feeds, input.name, &Array::name) > 0 || shapes.contains(input.name)) continue;
    if (!input.shape || std::ranges::any_of(*input.shape, is_open)) {
      fail("input '{0}' is {1}; give its sizes with --shape {0}=SIZE,... or give a file for it", input.name,
           to_string(input));
    }
  }
}

/// Of one call, slowest first.
std::vector<StepProfile> profile_of(const std::function<void()>& call, Index calls) {
  const Profiler profiler;
  for (Index i = 0; i < calls; ++i) call();
  std::vector<StepProfile> steps = profiler.steps();
  for (StepProfile& step : steps)
    for (double* total : {&step.seconds, &step.multiply_adds, &step.bytes}) *total /= static_cast<double>(calls);
  std::ranges::stable_sort(steps, std::greater(), &StepProfile::seconds);
  return steps;
}

void print_profile(const std::vector<StepProfile>& steps) {
  double total = 0;
  for (const StepProfile& step : steps) total += step.seconds;
  fmt::print("\n{:>10} {:>6} {:>15} {:>8} {:>12} {:>6}  {:16} node\n", "us a call", "share", "multiply-adds", "ceiling",
             "bytes", "GB/s", "kernel");
  for (const StepProfile& step : steps) {
    fmt::print("{:10.2f} {:5.1f}% {:15.0f} {:7.0f}% {:12.0f} {:6.0f}  {:16} {}\n", 1e6 * step.seconds,
               100 * step.seconds / total, step.multiply_adds, 100 * step.share_of_ceiling, step.bytes,
               1e-9 * step.bytes / step.seconds, step.kernel, step.node);
  }
}

Timings time_calls(const std::function<Duration()>& call, const BenchArguments& arguments) {
  Timings calls;
  Meter meter(arguments.calls ? "call" : "second", std::chrono::seconds(2));
  const std::chrono::duration<double> budget(arguments.seconds);
  do {
    calls.add(call());
    if (arguments.calls) meter.show(calls.count(), *arguments.calls);
    else meter.show(calls.total() / std::chrono::seconds(1), static_cast<Index>(arguments.seconds));
  } while (arguments.calls ? calls.count() < *arguments.calls : calls.total() < budget);
  return calls;
}

}  // namespace

void bench(const BenchArguments& arguments) {
  if (arguments.trace) require_room(*arguments.trace, arguments.model, arguments.inputs.files);
  const Stopwatch loading;
  const std::optional<Model> model =
      is_compiled_file(arguments.model.path) ? std::nullopt : std::optional(load(arguments.model.path));
  const Duration load_time = loading.elapsed();
  const Program program =
      model ? compile(*model, options_for(*model, arguments.model)) : load_compiled(arguments.model);
  const Duration ready_time = loading.elapsed();

  const Shapes shapes = model ? Shapes() : shapes_for(arguments.model);
  std::vector<Array> feeds = read_feeds(arguments.inputs, program);
  require_sizes(program, feeds, shapes);
  feeds = MadeUpInputs(program, feeds, 0, shapes).added_to(feeds);
  Stream instance = program.stream();
  const std::vector<NamedInput> inputs = connect(feeds, instance);
  ReusedOutputs outputs(program);
  const auto timed_call = [&] {
    const Stopwatch call;
    instance.run(inputs, outputs);
    return call.elapsed();
  };

  const Duration first_call = timed_call();
  const Timings calls = time_calls(timed_call, arguments);
  const auto profile = arguments.profile ? profile_of(timed_call, (calls.count() + 1) / 2) : std::vector<StepProfile>();
  if (arguments.trace) {
    const Profiler profiler;
    timed_call();
    write_file(*arguments.trace, profiler.trace());
  }

  Rows rows{{"device", program.device()}};
  Json seconds;
  const auto add = [&](const std::string& label, Duration time) {
    rows.emplace_back(label, label == "compile" && !model ? "none" : format_duration(time));
    seconds.set(label, std::chrono::duration<double>(time).count());
  };
  add("load", model ? load_time : ready_time);
  add("compile", model ? ready_time - load_time : Duration());
  add("first call", first_call);
  add("median", calls.quantile(0.5));
  add("p99", calls.quantile(0.99));
  add("best", calls.quantile(0));
  rows.emplace_back("calls", std::to_string(calls.count()));
  if (arguments.model.prints_json) {
    Json result;
    result.set("device", program.device()).set("seconds", seconds).set("calls", calls.count());
    return (arguments.profile ? result.set("profile", profile) : result).print();
  }
  print_rows(rows);
  if (arguments.profile) print_profile(profile);
}

}  // namespace legato::cli
