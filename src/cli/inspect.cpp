#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "made_up.hpp"
#include "page.hpp"
#include "summary.hpp"
#include "timing.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

void print_section(std::string_view title, const Rows& rows) {
  fmt::print("{}\n{}", title, rows.empty() ? "  none\n" : "");
  print_rows(rows, "  ");
}

Rows port_rows(const std::vector<Port>& ports) {
  Rows rows;
  for (const Port& port : ports)
    rows.emplace_back(port.name, to_string(port) + (port.scale ? fmt::format(", in steps of 1/{}", *port.scale) : ""));
  return rows;
}

Rows state_rows(const Model& model) {
  try {
    Rows rows;
    for (const auto& [input, output] : model.find_state()) rows.emplace_back(input, "<- " + output);
    return rows;
  } catch (const Error& error) {
    // A model that cannot run, or whose pairs are in doubt, is the one most worth inspecting.
    return {{"unknown:", error.what()}};
  }
}

Rows operator_rows(const Model& model) {
  std::multimap<int, std::string, std::greater<>> commonest_first;
  for (const auto& [name, count] : model.operators()) commonest_first.emplace(count, name);
  Rows rows;
  for (const auto& [count, name] : commonest_first) rows.emplace_back(name, std::to_string(count));
  return rows;
}

Model load_with_weights_if_any(const std::filesystem::path& path) {
  return exists(std::filesystem::path(path).replace_extension(".bin")) ? load(path) : load_structure(path);
}

/// One line for each, however long its value.
Rows metadata_rows(const std::map<std::string, std::string>& metadata) {
  constexpr std::size_t longest = 80;
  Rows rows;
  for (const auto& [name, value] : metadata)
    rows.emplace_back(
        name, value.size() > longest ? format_bytes(std::ssize(value)) + " of text" : fmt::format("{:?}", value));
  return rows;
}

void print_ports(const auto& owner, const Rows& states) {
  print_section("inputs", port_rows(owner.inputs()));
  print_section("outputs", port_rows(owner.outputs()));
  print_section("states", states);
  if (!owner.metadata().empty()) print_section("metadata", metadata_rows(owner.metadata()));
}

Rows view_rows(const PlanInfo& plan) {
  Rows rows;
  for (const PlanInfo::Value& value : plan.values) {
    std::vector<std::string> owners;
    for (const int owner : value.view_of) owners.push_back(plan.values[owner].node);
    if (!owners.empty())
      rows.emplace_back(to_string(TensorView(value.dtype, value.shape, nullptr)),
                        fmt::format("{} of {} shows {}", value.operation, value.node, fmt::join(owners, " and ")));
  }
  return rows;
}

/// Small inputs, such as a sample rate, may decide the plan, so it is that of a real call.
void show_plan(const Program& program, const InspectArguments& arguments) {
  const std::vector<Array> feeds = MadeUpInputs(program, {}, 0, shapes_for(arguments.model)).added_to({});
  Stream stream = program.stream();
  const std::vector<NamedInput> inputs = connect(feeds, stream);
  const PlanInfo plan = program.plan(inputs);

  Rows steps;
  for (const PlanInfo::Step& step : plan.steps) steps.emplace_back(step.kernel, step.node);
  print_section("steps", steps);
  print_section("views", view_rows(plan));
  Rows rows{{"device", program.device()}};
  for (const auto& [name, tensor] : feeds) rows.emplace_back("for " + name, to_string(tensor));
  rows.insert(rows.end(), {{"steps", std::to_string(plan.steps.size())},
                           {"weights", format_bytes(plan.weight_bytes)},
                           {"state", format_bytes(plan.state_bytes) + " for each stream"},
                           {"scratch", fmt::format("{}, for tensors of up to {} at once and {} that kernels keep",
                                                   format_bytes(plan.scratch_bytes), format_bytes(plan.alive_bytes),
                                                   format_bytes(plan.temporary_bytes))}});
  print_section("plan", rows);
  if (!arguments.html) return;

  constexpr auto profiled_time = std::chrono::milliseconds(200);
  stream.run(inputs);
  const Profiler profiler;
  Index calls = 0;
  for (const Stopwatch watch; calls == 0 || (watch.elapsed() < profiled_time && calls < 200); ++calls)
    stream.run(inputs);
  profiler.stop();
  write_page(*arguments.html, {std::filesystem::path(arguments.model.path).filename(), program.device(), feeds, plan,
                               profiler.steps(), calls});
}

}  // namespace

void inspect(const InspectArguments& arguments) {
  if (arguments.html) require_room(*arguments.html, arguments.model);
  std::optional<Program> program;
  if (is_compiled_file(arguments.model.path)) {
    program = load_compiled(arguments.model);
    print_ports(*program, port_rows(program->states()));
  } else {
    const Model model = load_with_weights_if_any(arguments.model.path);
    print_ports(model, model.states().empty() ? state_rows(model) : port_rows(model.states()));
    print_section("operators", operator_rows(model));
  }
  try {
    show_plan(program ? *program : open_program(arguments.model), arguments);
  } catch (const Error& error) {
    if (arguments.html) throw;
    print_section("plan", {{"unknown:", error.what()}});
  }
}

}  // namespace legato::cli
