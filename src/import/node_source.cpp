#include "import/node_source.hpp"

#include "import/openvino/layers.hpp"

namespace legato {
namespace {

constexpr int kMostSymbols = 1 << 16;

void count_types(const onnx::GraphProto& graph, std::map<std::string, int>& counts) {
  for (const onnx::NodeProto& node : graph.nodes) {
    ++counts[node.type];
    for (const auto& [name, attribute] : node.attributes)
      if (const auto* inner = std::get_if<std::shared_ptr<const onnx::GraphProto>>(&attribute))
        count_types(**inner, counts);
  }
}

}  // namespace

NodeSource::NodeSource(onnx::ModelProto nodes, std::string called) : model(std::move(nodes)) {
  name = std::move(called);
  fingerprint = model.fingerprint;
  metadata = model.metadata;
  const auto split = [&](const std::vector<Port>& all) {
    const std::size_t own = all.size() - model.state_count;
    return std::pair(part(all, 0, own), part(all, own, all.size()));
  };
  std::tie(inputs, states) = split(model.graph.inputs);
  std::tie(outputs, next_states) = split(model.graph.outputs);
}

std::map<std::string, int> NodeSource::count_types() const {
  std::map<std::string, int> counts;
  legato::count_types(model.graph, counts);
  for (const auto& [type, function] : model.functions) legato::count_types(function.body, counts);
  return counts;
}

void NodeSource::require_supported() const {
  std::vector<std::string> missing;
  for (const auto& [type, count] : count_types()) {
    if (onnx::translations().contains(type) || model.functions.contains(type)) continue;
    missing.push_back(count == 1 ? std::string(openvino::own_name(type))
                                 : fmt::format("{} ({} nodes)", openvino::own_name(type), count));
  }
  std::vector<std::string> obstacles = model.obstacles;
  if (!missing.empty()) obstacles.insert(obstacles.begin(), "unsupported operators: " + comma_list(missing));
  if (!obstacles.empty()) throw Error(fmt::to_string(fmt::join(obstacles, "; ")));
}

Values NodeSource::build(Graph& graph, const Values& arguments, Assumptions& assumptions) const {
  onnx::Results results = onnx::Scope(model, graph, assumptions).run(model.graph, arguments);
  for (onnx::Item& result : results)
    if (model.shows_inner_values && result.tensor == nullptr) result.tensor = Builder(graph).constant(Tensor());
  return results.tensors();
}

Inference::Inference()
    : assumptions(
          [](const Dim& size, bool is_condition) {
            require(is_condition, "it needs the size {} to be fixed", size);
            return 1;
          },
          kMostSymbols) {
  assumptions.initial_states = &initial_states_;
}

Value* Inference::input(const Port& port, bool is_state) {
  if (!port.shape) fail("the rank of input '{}' is unknown", port.name);
  require(port.shape->size() <= kMaxRank && symbols_ + kMaxRank + 1 < kMostSymbols, "input '{}' has too many axes",
          port.name);
  op::Input input{{port.dtype}, is_state};
  for (const Axis& axis : *port.shape) {
    const Dim own = axis.size ? *axis.size : Dim::axis(symbols_++, axis.name);
    input.type.shape.push_back(
        axis.size || axis.name.empty() || is_state ? own : named_axes_.try_emplace(axis.name, own).first->second);
  }
  if (is_state) input.first_value_symbol = symbols_++;
  return graph.add(input, {}, fmt::format("input '{}'", port.name)).output();
}

Port port_of(std::string name, const Type& type) {
  std::vector<Axis> axes;
  for (const Dim& dim : type.shape) {
    const std::string text = dim.is_constant() ? "" : to_string(dim);
    axes.push_back(dim.is_constant() ? Axis{dim.value()} : Axis{{}, text.find('?') == std::string::npos ? text : ""});
  }
  return {std::move(name), type.dtype, std::move(axes)};
}

Port port_of(std::string name, DType dtype, const Extents& shape) {
  std::vector<Axis> axes;
  for (const Index size : shape) {
    require(size >= -1, "the shape {} of '{}' has a negative size", shape, name);
    axes.push_back(size < 0 ? Axis() : Axis{size});
  }
  return {std::move(name), dtype, std::move(axes)};
}

}  // namespace legato
