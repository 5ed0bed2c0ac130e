#include <algorithm>
#include <cmath>

#include "../compile/difference.hpp"
#include "errors.hpp"
#include "feeds.hpp"
#include "made_up.hpp"
#include "meter.hpp"
#include "summary.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

constexpr Index default_steps = 1000;

double error_of(const Tensor& actual, const Tensor& expected) {
  Difference difference;
  difference.add(actual, expected);
  return difference.relative();
}

Options for_reference(Options options) {
  options.device = "reference";
  options.precision = options.weights = "f32";
  options.samples.clear();
  options.fixed = {};
  return options;
}

/// One call, from given states.
Outputs run_once(const Model& model, const Options& options, const std::vector<Array>& feeds) {
  Stream stream = compile(model, options).stream();
  return stream.run(connect(feeds, stream));
}

/// Each candidate is the device's only output, so that what leads to it is optimised as in the whole model.
std::optional<std::string> first_divergence(const Model& model, Options options, const std::vector<Array>& feeds,
                                            double tolerance) {
  options.state.clear();
  std::vector<std::string> tensors;
  const std::vector<NodeInfo> nodes = model.nodes();
  for (const NodeInfo& node : nodes)
    for (const Port& output : node.outputs) tensors.push_back(output.name);
  const Outputs expected = run_once(model.with_outputs(tensors), for_reference(options), feeds);
  for (const NodeInfo& node : nodes) {
    if (node.type == "Constant") continue;
    for (const Port& output : node.outputs) {
      const std::string& tensor = output.name;
      const double error = error_of(run_once(model.with_outputs({tensor}), options, feeds)[0], expected[tensor]);
      if (error > tolerance)
        return fmt::format("node '{}' ({}), whose output '{}' is off by {:.1e}", node.name, node.type, tensor, error);
    }
  }
  return {};
}

/// The inputs and states of the first step past the tolerance, or else of the worst.
struct WorstStep {
  double error = -1;
  Index number = 0;
  std::vector<Array> feeds;
};

}  // namespace

void check(const CheckArguments& arguments) {
  std::optional<Model> model;
  Options options;
  if (!is_compiled_file(arguments.model.path)) {
    options = options_for(model.emplace(load(arguments.model.path)), arguments.model);
    if (std::exchange(options.auto_state, false)) options.state = model->find_state();
  }
  const Program program = model ? compile(*model, options) : load_compiled(arguments.model);
  const Program reference =
      model ? compile(*model, for_reference(options)) : load_program(arguments.model.path, {.device = "reference"});

  std::vector<Array> given = read_feeds(arguments.inputs, program);
  Stream tested = program.stream();
  Stream trusted = reference.stream();
  for (Stream* stream : {&tested, &trusted}) connect(given, *stream);
  const std::vector<std::string> states = trusted.states();
  MadeUpInputs made_up(reference, given, arguments.seed, shapes_for(arguments.model));
  std::erase_if(given, [&](const Array& feed) { return std::ranges::count(states, feed.name) > 0; });

  const bool has_time_axis = !program.final_outputs().empty();
  const std::vector<Port>& outputs = has_time_axis ? program.final_outputs() : program.outputs();
  std::vector<Difference> differences(outputs.size() + states.size());
  WorstStep worst;
  const Index steps = arguments.steps.value_or(states.empty() && !has_time_axis ? 1 : default_steps);
  Index step = 1;
  for (Meter meter("step"); step <= steps; meter.show(step++, steps)) {
    std::vector<Array> feeds = made_up.added_to(given);
    const std::size_t inputs = feeds.size();
    for (const std::string& state : states) feeds.push_back({state, trusted.state(state)});
    const std::vector<Array> call(feeds.begin(), feeds.begin() + static_cast<Index>(inputs));
    const Outputs expected = trusted.run(connect(call, trusted));
    const Outputs actual = tested.run(connect(call, tested));

    double error = 0;
    const auto compare = [&](std::size_t which, const Tensor& got, const Tensor& wanted) {
      differences[which].add(got, wanted);
      error = std::max(error, error_of(got, wanted));
    };
    for (std::size_t i = 0; i < actual.size(); ++i)
      compare(std::ranges::find(outputs, program.outputs()[i].name, &Port::name) - outputs.begin(), actual[i],
              expected[i]);
    for (std::size_t i = 0; i < states.size(); ++i)
      compare(outputs.size() + i, tested.state(states[i]), trusted.state(states[i]));
    if (error > worst.error && !(worst.error > arguments.tolerance)) worst = {error, step, std::move(feeds)};
  }

  const Outputs tail = tested.finish();
  const Outputs trusted_tail = trusted.finish();
  for (std::size_t i = 0; i < tail.size(); ++i) differences[i].add(tail[i], trusted_tail[i]);
  if (has_time_axis && std::ranges::all_of(differences, &Difference::is_empty))
    fail("{} steps gave no output to compare; give more with --steps", steps);

  const bool passes =
      std::ranges::all_of(differences, [&](const Difference& d) { return d.relative() <= arguments.tolerance; });
  Rows rows;
  Json of_outputs;
  Json of_states;
  for (std::size_t i = 0; i < differences.size(); ++i) {
    const bool is_state = i >= outputs.size();
    const std::string& name = is_state ? states[i - outputs.size()] : outputs[i].name;
    rows.emplace_back(name + (is_state ? " (state)" : ""), fmt::format("{:.1e}", differences[i].relative()));
    (is_state ? of_states : of_outputs).set(name, differences[i].relative());
  }
  if (arguments.model.prints_json) {
    Json result;
    result.set("device", program.device()).set("steps", steps).set("passed", passes);
    result.set("outputs", of_outputs).set("states", of_states).print();
  } else {
    fmt::print("{} against the reference over {} step{}; relative L2 error:\n", program.device(), steps,
               steps == 1 ? "" : "s");
    print_rows(rows, "  ");
  }
  if (passes) return;

  if (!model) fail("the error passes the tolerance of {:g}", arguments.tolerance);
  const auto node = first_divergence(*model, options, worst.feeds, arguments.tolerance);
  fail("the error passes the tolerance of {:g}; {}", arguments.tolerance,
       node ? fmt::format("in step {} the first to diverge is {}", worst.number, *node)
            : "no node does so within one step, so it builds up in the states");
}

}  // namespace legato::cli
