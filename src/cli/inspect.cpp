#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "summary.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

void print_section(std::string_view title, const Rows& rows) {
  fmt::print("{}\n{}", title, rows.empty() ? "  none\n" : "");
  print_rows(rows, "  ");
}

Rows port_rows(const std::vector<Port>& ports) {
  Rows rows;
  for (const Port& port : ports) rows.emplace_back(port.name, to_string(port));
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

}  // namespace

void inspect(const std::string& path) {
  const Model model = load_structure(path);
  print_section("inputs", port_rows(model.inputs()));
  print_section("outputs", port_rows(model.outputs()));
  print_section("states", model.states().empty() ? state_rows(model) : port_rows(model.states()));
  print_section("operators", operator_rows(model));
}

}  // namespace legato::cli
