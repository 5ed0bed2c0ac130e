#include "compile/settled_model.hpp"

#include <set>

#include "compile/formats.hpp"
#include "graph/hash.hpp"

namespace legato {
namespace {

Port with_shape(Port port, const Extents& shape) {
  if (!port.shape) port.shape.emplace(shape.size());
  const auto is_allowed = [](const Axis& axis, Index size) {
    return size == -1 || (size >= 0 && axis.size.value_or(size) == size);
  };
  require(std::ranges::equal(*port.shape, shape, is_allowed), "the shape {} does not fit input '{}', which is {}",
          shape, port.name, to_string(port));
  for (std::size_t i = 0; i < shape.size(); ++i)
    if (shape[i] >= 0) (*port.shape)[i].size = shape[i];
  return port;
}

/// Returns the length that the axis had.
std::optional<Index> open_time_axis(Port& port, int axis) {
  const auto rank = static_cast<int>(axes_of(port).size());
  require(axis >= -rank && axis < rank, "input '{}' is {}, which has no axis {} for time", port.name, to_string(port),
          axis);
  port.time_axis = absolute_axis(axis, rank);
  return std::exchange(port.shape.value()[*port.time_axis].size, std::nullopt);
}

/// The value in the input's own type, and a scalar in its own rank.
Tensor as_constant(const Port& port, const Tensor& given) {
  Tensor value = given.cast(port.dtype);
  const Tensor back = value.cast(given.dtype());
  const bool is_exact = is_float(port.dtype) || std::equal(back.data(), back.data() + back.bytes(), given.data());
  if (given.shape().empty()) value = value.reshaped(Extents(axes_of(port).size(), 1));
  require(is_exact && fits(port, value.shape()), "the constant {} does not fit input '{}', which is {}", given.view(),
          port.name, to_string(port));
  return Tensor(value.view());
}

}  // namespace

SettledModel::SettledModel(std::shared_ptr<const detail::Source> nodes, const Options& options)
    : source(std::move(nodes)),
      inputs(joined(source->inputs, source->states)),
      outputs(joined(source->outputs, source->next_states)),
      pairs(options.state),
      formats(options.formats) {
  for (std::size_t i = 0; i < source->states.size(); ++i)
    pairs.push_back({source->states[i].name, source->next_states[i].name});
  require_valid_names(options);
  for (Port port : inputs) {
    port = held(port);
    const auto time_axis = options.time_axis.find(port.name);
    const bool has_time = time_axis != options.time_axis.end() && (port.shape || options.shapes.contains(port.name));
    if (has_time && port.shape)
      exported_length = std::max(exported_length, open_time_axis(port, time_axis->second).value_or(0));
    if (const auto shape = options.shapes.find(port.name); shape != options.shapes.end())
      port = with_shape(port, shape->second);
    if (has_time) open_time_axis(port, time_axis->second);  // A chunk's shape does not bind the others.
    if (const auto constant = options.constants.find(port.name); constant != options.constants.end()) {
      constants[port.name] = as_constant(port, constant->second);
      const Tensor& value = constants[port.name];
      ports.constants[port.name] = value.size() <= kMaxSmallInput ? std::optional(value) : std::nullopt;
      continue;
    }
    (std::ranges::count(pairs, port.name, &StatePair::input) > 0 ? ports.states : ports.inputs)
        .push_back(std::move(port));
  }
  for (const Port& port : source->outputs)
    if (std::ranges::count(options.state, port.name, &StatePair::output) == 0) ports.outputs.push_back(held(port));
  ports.fingerprint = fingerprint(!options.time_axis.empty());
}

Port SettledModel::held(const Port& port) const {
  const auto format = formats.find(port.name);
  return format == formats.end() ? port
                                 : within([&] { return fmt::format("the format of '{}'", port.name); },
                                          [&] { return as_held(port, format->second); });
}

void SettledModel::require_valid_names(const Options& options) const {
  std::set<std::string_view> names;
  for (const Port& port : inputs) require(names.insert(port.name).second, "two inputs are called '{}'", port.name);
  for (const auto& [name, shape] : options.shapes) find_port(inputs, name, "input");
  for (const auto& [name, value] : options.constants) find_port(inputs, name, "input");
  for (const auto& [name, format] : formats) {
    find_port(joined(source->inputs, source->outputs), name, "port");
    require(std::ranges::none_of(
                pairs, [&, &own = name](const StatePair& pair) { return pair.input == own || pair.output == own; }),
            "'{}' is part of a state, so it cannot have a format", name);
  }
  for (const auto& [name, axis] : options.time_axis) {
    find_port(inputs, name, "input");
    require(!options.constants.contains(name) && std::ranges::count(pairs, name, &StatePair::input) == 0,
            "'{}' has a time axis, so it cannot be a constant or a state", name);
  }
  for (const StatePair& pair : pairs) {
    find_port(inputs, pair.input, "input");
    find_port(outputs, pair.output, "output");
    require(!options.constants.contains(pair.input), "'{}' cannot be both a constant and a state", pair.input);
    require(std::ranges::count(pairs, pair.input, &StatePair::input) == 1, "state '{}' is given twice", pair.input);
  }
}

std::uint64_t SettledModel::fingerprint(bool has_time_axis) const {
  std::uint64_t hash = source->fingerprint;
  const auto add = [&](const std::string& text) { hash = hash_bytes(std::as_bytes(std::span(text)), hash); };
  for (const auto& [name, tensor] : constants) {
    add(name);
    hash = hash_bytes({tensor.data(), tensor.bytes()}, hash);
  }
  for (const Port& state : ports.states)
    add(state.name + '=' + std::ranges::find(pairs, state.name, &StatePair::input)->output);
  for (const Port& input : ports.inputs)
    if (input.time_axis) add(fmt::format("{}:{}", input.name, *input.time_axis));
  if (!has_time_axis) return hash;
  // These decide which histories a stream keeps, and what is in them.
  for (const Port& output : source->outputs) add(output.name);
  for (const auto& [name, format] : formats) {
    add(fmt::format("{}:{}:{}:{}", name, format.dtype ? fmt::to_string(*format.dtype) : "", format.layout,
                    format.model_layout));
    for (const auto* numbers : {&format.mean, &format.scale})
      hash = hash_bytes(std::as_bytes(std::span(*numbers)), hash);
  }
  return hash;
}

}  // namespace legato
