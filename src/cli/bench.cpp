#include <algorithm>
#include <fstream>

#include "errors.hpp"
#include "made_up.hpp"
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

void print_profile(std::vector<StepProfile> steps, Index calls) {
  std::ranges::stable_sort(steps, std::greater(), &StepProfile::seconds);
  double total = 0;
  for (const StepProfile& step : steps) total += step.seconds;
  const auto each = static_cast<double>(calls);
  fmt::print("\n{:>10} {:>6} {:>15} {:>8} {:>12} {:>6}  {:16} node\n", "us a call", "share", "multiply-adds", "ceiling",
             "bytes", "GB/s", "kernel");
  for (const StepProfile& step : steps) {
    fmt::print("{:10.2f} {:5.1f}% {:15.0f} {:7.0f}% {:12.0f} {:6.0f}  {:16} {}\n", 1e6 * step.seconds / each,
               100 * step.seconds / total, step.multiply_adds / each, 100 * step.share_of_ceiling, step.bytes / each,
               1e-9 * step.bytes / step.seconds, step.kernel, step.node);
  }
}

}  // namespace

void bench(const BenchArguments& arguments) {
  if (arguments.trace) require_room(*arguments.trace, arguments.model);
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
  Timings calls;
  const std::chrono::duration<double> budget(arguments.seconds);
  do {
    calls.add(timed_call());
  } while (arguments.calls ? calls.count() < *arguments.calls : calls.total() < budget);

  print_rows({
      {"device", program.device()},
      {"load", format_duration(model ? load_time : ready_time)},
      {"compile", model ? format_duration(ready_time - load_time) : "none"},
      {"first call", format_duration(first_call)},
      {"median", format_duration(calls.quantile(0.5))},
      {"p99", format_duration(calls.quantile(0.99))},
      {"best", format_duration(calls.quantile(0))},
      {"calls", std::to_string(calls.count())},
  });

  if (arguments.profile) {
    const Index count = (calls.count() + 1) / 2;
    const Profiler profiler;
    for (Index i = 0; i < count; ++i) timed_call();
    print_profile(profiler.steps(), count);
  }
  if (arguments.trace) {
    const Profiler profiler;
    timed_call();
    std::ofstream file(*arguments.trace);
    if (!(file << profiler.trace() << std::flush)) fail("cannot write {}", *arguments.trace);
  }
}

}  // namespace legato::cli
