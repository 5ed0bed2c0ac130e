#include "feeds.hpp"

#include <algorithm>
#include <filesystem>

#include "errors.hpp"
#include "files.hpp"
#include "npy.hpp"
#include "options.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

bool has_name(const auto& items, const std::string& name) {
  return std::ranges::any_of(items, [&](const auto& item) { return item.name == name; });
}

/// An image is read only once its input is known.
struct Feed : Array {
  std::optional<std::string> image{};
};

std::vector<Feed> read_argument(const std::string& argument, const Program& program) {
  std::error_code ignored;
  const std::size_t equals = std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
  const std::string name = equals == std::string::npos ? "" : argument.substr(0, equals);
  const std::string path = argument.substr(equals + 1);
  if (is_image(path)) return {{{name, {}}, path}};
  if (!name.empty() || extension_of(path) != ".npz") return {{{name, decode_npy(read_file(path), path)}}};

  std::vector<Feed> feeds;
  for (Array& array : read_npz(path)) {
    // numpy.savez calls the arrays that it is given without names arr_0, arr_1, ...
    const bool numbered = array.name.starts_with("arr_") && parse_number<int>(array.name.substr(4));
    if (numbered && !has_name(program.inputs(), array.name)) array.name.clear();
    feeds.push_back({std::move(array)});
  }
  return feeds;
}

}  // namespace

std::vector<Array> read_feeds(const InputArguments& arguments, const Program& program) {
  std::vector<Feed> feeds;
  for (const std::string& argument : arguments.files) {
    for (Feed& feed : read_argument(argument, program)) {
      if (!feed.name.empty() && has_name(feeds, feed.name)) fail("input '{}' is given twice", feed.name);
      feeds.push_back(std::move(feed));
    }
  }
  const std::vector<Port>& inputs = program.inputs();
  for (Feed& feed : feeds) {
    if (feed.name.empty()) {
      const auto unfed = std::ranges::find_if(inputs, [&](const Port& input) { return !has_name(feeds, input.name); });
      if (unfed == inputs.end()) {
        fail("too many inputs: {} given, but the model takes {} ({})", feeds.size(), inputs.size(),
             quoted_names(inputs));
      }
      feed.name = unfed->name;
    }
    if (feed.image)
      feed.tensor = read_image(*feed.image, input_named(inputs, feed.name, *feed.image), arguments.images);
  }
  return {feeds.begin(), feeds.end()};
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
