#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>

#include "made_up.hpp"
#include "page.hpp"
#include "summary.hpp"
#include "timing.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

/// Each part is printed at once as text, or gathered for one JSON object.
class Sheet {
 public:
  explicit Sheet(bool is_json) : is_json_(is_json) {}

  void add(const std::string& title, const Rows& rows) const {
    if (is_json_) return;
    fmt::print("{}\n{}", title, rows.empty() ? "  none\n" : "");
    print_rows(rows, "  ");
  }
  void add(const std::string& title, const Rows& rows, const auto& value) {
    add(title, rows);
    json_.set(title, value);
  }
  /// A model that cannot run is the one most worth inspecting.
  void add_unknown(const std::string& title, const std::string& cause) {
    add(title, {{"unknown:", cause}}, Json().set("unknown", cause));
  }
  void finish() const {
    if (is_json_) json_.print();
  }

 private:
  bool is_json_;
  Json json_;
};

Rows port_rows(const std::vector<Port>& ports) {
  Rows rows;
  for (const Port& port : ports)
    rows.emplace_back(port.name, to_string(port) + (port.scale ? fmt::format(", in steps of 1/{}", *port.scale) : ""));
  return rows;
}

void add_state_pairs(Sheet& sheet, const Model& model) {
  try {
    const std::vector<StatePair> pairs = model.find_state();
    Rows rows;
    for (const auto& [input, output] : pairs) rows.emplace_back(input, "<- " + output);
    sheet.add("states", rows, pairs);
  } catch (const Error& error) {
    sheet.add_unknown("states", error.what());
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

void add_ports(Sheet& sheet, const auto& owner, const Model* unpaired = nullptr) {
  sheet.add("inputs", port_rows(owner.inputs()), owner.inputs());
  sheet.add("outputs", port_rows(owner.outputs()), owner.outputs());
  if (unpaired != nullptr) add_state_pairs(sheet, *unpaired);
  else sheet.add("states", port_rows(owner.states()), owner.states());
  if (!owner.metadata().empty()) sheet.add("metadata", metadata_rows(owner.metadata()), owner.metadata());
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
void add_plan(Sheet& sheet, const Program& program, const InspectArguments& arguments) {
  const std::vector<Array> feeds = MadeUpInputs(program, {}, 0, shapes_for(arguments.model)).added_to({});
  Stream stream = program.stream();
  const std::vector<NamedInput> inputs = connect(feeds, stream);
  const PlanInfo plan = program.plan(inputs);

  Rows steps;
  for (const PlanInfo::Step& step : plan.steps) steps.emplace_back(step.kernel, step.node);
  sheet.add("steps", steps);
  sheet.add("views", view_rows(plan));
  Rows rows{{"device", program.device()}};
  for (const auto& [name, tensor] : feeds) rows.emplace_back("for " + name, to_string(tensor));
  rows.insert(rows.end(), {{"steps", std::to_string(plan.steps.size())},
                           {"weights", format_bytes(plan.weight_bytes)},
                           {"state", format_bytes(plan.state_bytes) + " for each stream"},
                           {"scratch", fmt::format("{}, for tensors of up to {} at once and {} that kernels keep",
                                                   format_bytes(plan.scratch_bytes), format_bytes(plan.alive_bytes),
                                                   format_bytes(plan.temporary_bytes))}});
  sheet.add("plan", rows, plan);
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
  Sheet sheet(arguments.model.prints_json);
  std::optional<Program> program;
  if (is_compiled_file(arguments.model.path)) {
    add_ports(sheet, program.emplace(load_compiled(arguments.model)));
  } else {
    const Model model = load_with_weights_if_any(arguments.model.path);
    add_ports(sheet, model, model.states().empty() ? &model : nullptr);
    sheet.add("operators", operator_rows(model), model.operators());
  }
  try {
    add_plan(sheet, program ? *program : open_program(arguments.model), arguments);
  } catch (const Error& error) {
    if (arguments.html) throw;
    sheet.add_unknown("plan", error.what());
  }
  sheet.finish();
}

}  // namespace legato::cli
