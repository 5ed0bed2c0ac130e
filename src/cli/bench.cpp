#include <algorithm>

#include "errors.hpp"
#include "made_up.hpp"
#include "reused_outputs.hpp"
#include "summary.hpp"
#include "timing.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

/// A time means little unless the user chose the sizes.
void require_sizes(const Program& program, const std::vector<Array>& feeds) {
  const auto is_open = [](const Axis& axis) { return !axis.size; };
  for (const Port& input : program.inputs()) {
    if (std::ranges::count(feeds, input.name, &Array::name) > 0) continue;
    if (!input.shape || std::ranges::any_of(*input.shape, is_open)) {
      fail("input '{0}' is {1}; give its sizes with --shape {0}=SIZE,... or give a file for it", input.name,
           to_string(input));
    }
  }
}

}  // namespace

void bench(const BenchArguments& arguments) {
  const Stopwatch loading;
  const Model model = load(arguments.model.path);
  const Duration load_time = loading.elapsed();

  const Stopwatch compiling;
  const Program program = compile(model, options_for(model, arguments.model));
  const Duration compile_time = compiling.elapsed();

  std::vector<Array> feeds = read_feeds(arguments.inputs, program);
  require_sizes(program, feeds);
  feeds = MadeUpInputs(program, feeds, 0).added_to(feeds);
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
      {"load", format_duration(load_time)},
      {"compile", format_duration(compile_time)},
      {"first call", format_duration(first_call)},
      {"median", format_duration(calls.quantile(0.5))},
      {"p99", format_duration(calls.quantile(0.99))},
      {"best", format_duration(calls.quantile(0))},
      {"calls", std::to_string(calls.count())},
  });
}

}  // namespace legato::cli
