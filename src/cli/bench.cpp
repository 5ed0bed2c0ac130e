#include <algorithm>
#include <random>

#include "errors.hpp"
#include "feeds.hpp"
#include "reused_outputs.hpp"
#include "summary.hpp"
#include "timing.hpp"
#include "verbs.hpp"
#include "waveform.hpp"

namespace legato::cli {
namespace {

Extents fixed_shape(const Port& input) {
  const auto is_open = [](const Axis& axis) { return !axis.size; };
  if (!input.shape || std::ranges::any_of(*input.shape, is_open)) {
    fail("input '{0}' is {1}; give its sizes with --shape {0}=SIZE,... or give a file for it", input.name,
         to_string(input));
  }
  Extents shape;
  for (const Axis& axis : *input.shape) shape.push_back(axis.size.value_or(0));
  return shape;
}

/// Integers are all 1, which is valid as an index, a length and a mask, where random ones are not.
Tensor made_up_values(const Port& input, std::mt19937& random) {
  Tensor tensor(DType::f32, fixed_shape(input));
  if (is_floating(input.dtype)) {
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::ranges::generate(tensor.as<float>(), [&] { return uniform(random); });
  } else {
    std::ranges::fill(tensor.as<float>(), is_sample_rate(input) ? float{default_sample_rate} : 1.0F);
  }
  return tensor.cast(input.dtype);
}

void make_up_missing(std::vector<Array>& feeds, const Program& program) {
  std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run is to see the same values
  for (const Port& input : program.inputs()) {
    if (std::ranges::find(feeds, input.name, &Array::name) == feeds.end()) {
      feeds.push_back({input.name, made_up_values(input, random)});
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
  make_up_missing(feeds, program);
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
