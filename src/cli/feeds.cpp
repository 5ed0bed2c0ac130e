#include "feeds.hpp"

#include <algorithm>
#include <filesystem>

#include "errors.hpp"
#include "npy.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

bool has_name(const auto& items, const std::string& name) {
  return std::ranges::any_of(items, [&](const auto& item) { return item.name == name; });
}

std::vector<Array> read_argument(const std::string& argument, const Program& program) {
  std::error_code ignored;
  const std::size_t equals = std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
  if (equals != std::string::npos) return {{argument.substr(0, equals), read_npy(argument.substr(equals + 1))}};
  if (!argument.ends_with(".npz")) return {{"", read_npy(argument)}};

  std::vector<Array> arrays = read_npz(argument);
  for (Array& array : arrays) {
    // numpy.savez calls the arrays that it is given without names arr_0, arr_1, ...
    const bool numbered = array.name.starts_with("arr_") && parse_number<int>(array.name.substr(4));
    if (numbered && !has_name(program.inputs(), array.name)) array.name.clear();
  }
  return arrays;
}

}  // namespace

std::vector<Array> read_feeds(const std::vector<std::string>& arguments, const Program& program) {
  std::vector<Array> feeds;
  for (const std::string& argument : arguments) {
    for (Array& array : read_argument(argument, program)) {
      if (!array.name.empty() && has_name(feeds, array.name)) fail("input '{}' is given twice", array.name);
      feeds.push_back(std::move(array));
    }
  }
  const std::vector<Port>& inputs = program.inputs();
  for (Array& feed : feeds) {
    if (!feed.name.empty()) continue;
    const auto unfed = std::ranges::find_if(inputs, [&](const Port& input) { return !has_name(feeds, input.name); });
    if (unfed == inputs.end()) {
      fail("too many inputs: {} given, but the model takes {} ({})", feeds.size(), inputs.size(), quoted_names(inputs));
    }
    feed.name = unfed->name;
  }
  return feeds;
}

std::vector<NamedInput> connect(const std::vector<Array>& feeds, Stream& stream) {
  const std::vector<std::string> states = stream.states();
  std::vector<NamedInput> inputs;
  for (const auto& [name, tensor] : feeds) {
    if (std::ranges::find(states, name) != states.end()) stream.set_state(name, tensor);
    else inputs.push_back({name, tensor});
  }
  return inputs;
}

}  // namespace legato::cli
