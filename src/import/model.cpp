// Looking at a model, and editing it.
#include "graph/hash.hpp"
#include "import/node_source.hpp"
#include "import/openvino/layers.hpp"

namespace legato {
namespace {

using onnx::GraphProto;
using onnx::ModelProto;
using onnx::NodeProto;
using Body = std::shared_ptr<const GraphProto>;
using Weights = std::map<std::string, Tensor>;
using InferredTypes = std::map<const NodeProto*, std::vector<std::optional<Type>>>;

std::vector<NodeInfo> list_nodes(const GraphProto& graph, const InferredTypes& types) {
  std::vector<NodeInfo> list;
  for (const NodeProto& node : graph.nodes) {
    NodeInfo& info =
        list.emplace_back(NodeInfo{node.label(), std::string(openvino::own_name(node.type)), node.inputs, {}, {}});
    const auto inferred = types.find(&node);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      const auto type = inferred == types.end() ? std::nullopt : inferred->second[i];
      info.outputs.push_back(type ? port_of({}, *type) : i < node.declared.size() ? node.declared[i] : Port());
      info.outputs.back().name = node.outputs[i];
    }
    for (const auto& [name, attribute] : node.attributes)
      if (const auto* body = std::get_if<Body>(&attribute)) info.bodies[name] = list_nodes(**body, types);
  }
  return list;
}

/// Calls `visit(name, tensor)` for each named constant, and gives the graph as that leaves it.
template <class Visit>
GraphProto with_each_weight(GraphProto graph, const Visit& visit) {
  for (auto& [name, tensor] : graph.initializers) visit(name, tensor);
  for (NodeProto& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (auto* body = std::get_if<Body>(&attribute))
        *body = std::make_shared<const GraphProto>(with_each_weight(**body, visit));
      if (auto* tensor = std::get_if<op::Stored>(&attribute);
          tensor && node.type == "Constant" && !node.outputs.empty())
        visit(node.outputs.front(), *tensor);
    }
  }
  return graph;
}

/// A tensor's own name, and what is known of it. `nodes()` lists the model's nodes.
Port find_tensor(const ModelProto& model, std::string name, const auto& nodes) {
  if (const auto alias = model.aliases.find(name); alias != model.aliases.end()) name = alias->second;
  for (const auto* ports : {&model.graph.outputs, &model.graph.inputs})
    if (const auto port = std::ranges::find(*ports, name, &Port::name); port != ports->end()) return *port;
  if (const auto weight = model.graph.initializers.find(name); weight != model.graph.initializers.end())
    return port_of(name, weight->second.type);
  // A listed shape may hold for only some sizes of the inputs, so compiling works it out.
  for (const NodeInfo& node : nodes())
    for (const Port& port : node.outputs)
      if (port.name == name) return {name, port.dtype};
  const auto node = std::ranges::find(nodes(), name, &NodeInfo::name);
  require(node != nodes().end() && !node->outputs.empty(), "there is no tensor or node '{}' outside loops and branches",
          name);
  return {node->outputs.front().name, node->outputs.front().dtype};
}

template <class Edit>
Model edited(const Model& original, const Edit& edit) {
  ModelProto model = nodes_of(original).model;
  within([&] { return original.source()->name; }, [&] { edit(model); });
  return model_of(std::move(model), original.source()->name);
}

/// Moves one of the ports that are no states to the end.
void make_state(std::vector<Port>& ports, std::size_t states, const std::string& name, std::string_view kind) {
  const auto end = ports.end() - static_cast<Index>(states);
  const auto port = std::ranges::find(ports.begin(), end, name, &Port::name);
  require(port != end, "there is no {} '{}'", kind, name);
  std::rotate(port, port + 1, ports.end());
}

}  // namespace

const std::vector<Port>& Model::inputs() const { return source_->inputs; }
const std::vector<Port>& Model::outputs() const { return source_->outputs; }
const std::vector<Port>& Model::states() const { return source_->states; }

const std::map<std::string, std::string>& Model::metadata() const { return source_->metadata; }

std::map<std::string, int> Model::operators() const {
  std::map<std::string, int> counts;
  for (const auto& [type, count] : nodes_of(*this).count_types())
    counts[std::string(openvino::own_name(type))] += count;
  return counts;
}

std::vector<NodeInfo> Model::nodes() const {
  const ModelProto& model = nodes_of(*this).model;
  InferredTypes types;
  try {
    source_->require_supported();
    Inference inference;
    Values arguments;
    for (const Port& port : model.graph.inputs)
      arguments.push_back(inference.input(port, arguments.size() >= inputs().size()));
    onnx::Scope scope(model, inference.graph, inference.assumptions);
    scope.types = &types;
    scope.run(model.graph, arguments);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the nodes from there on keep what the file says of them
  }
  return list_nodes(model.graph, types);
}

Weights Model::weights() const {
  Weights weights;
  with_each_weight(nodes_of(*this).model.graph,
                   [&](const std::string& name, const op::Stored& weight) { weights.emplace(name, weight.read()); });
  return weights;
}

const std::vector<std::filesystem::path>& Model::external_files() const { return nodes_of(*this).model.external_files; }

Model Model::with_weights(const Weights& replacements) const {
  return edited(*this, [&](ModelProto& model) {
    std::map<std::string, int> replaced;
    model.graph = with_each_weight(std::move(model.graph), [&](const std::string& name, op::Stored& tensor) {
      const auto found = replacements.find(name);
      if (found == replacements.end()) return;
      require(++replaced[name] == 1, "several loops or branches have a weight '{}'", name);
      require(type_of(found->second) == tensor.type, "weight '{}' is {}, not {}", name, tensor.type,
              found->second.view());
      tensor = Tensor(found->second.view());
    });
    for (const auto& [name, tensor] : replacements) {
      require(replaced.contains(name), "there is no weight '{}'", name);
      model.fingerprint =
          hash_bytes({tensor.data(), tensor.bytes()}, hash_bytes(std::as_bytes(std::span(name)), model.fingerprint));
    }
  });
}

Model Model::with_shapes(const Shapes& shapes) const {
  return edited(*this, [&](ModelProto& model) {
    for (const auto& [name, shape] : shapes) {
      const auto port = std::ranges::find(model.graph.inputs, name, &Port::name);
      require(port != model.graph.inputs.end(), "there is no input or state '{}'", name);
      *port = port_of(name, port->dtype, shape);
    }
    for (Port& output : model.graph.outputs) output.shape.reset();  // Compiling works them out again.
  });
}

Model Model::with_outputs(const std::vector<std::string>& tensors) const {
  return edited(*this, [&](ModelProto& model) {
    std::optional<std::vector<NodeInfo>> listed;  // Listing translates the model, so it waits until it is needed.
    const auto list = [&]() -> const auto& { return listed ? *listed : listed.emplace(nodes()); };
    std::vector<Port> outputs;
    for (const std::string& name : tensors) {
      Port& port = outputs.emplace_back(find_tensor(model, name, list));
      if (port.name != name)
        model.graph.nodes.push_back(
            {.type = "Identity", .inputs = {std::exchange(port.name, name)}, .outputs = {name}});
      model.aliases.erase(name);
    }
    model.graph.outputs = joined(outputs, source_->next_states);
    model.shows_inner_values = true;
  });
}

Model Model::with_state(const std::vector<StatePair>& pairs) const {
  return edited(*this, [&](ModelProto& model) {
    for (const StatePair& pair : pairs) {
      make_state(model.graph.inputs, model.state_count, pair.input, "input");
      make_state(model.graph.outputs, model.state_count++, pair.output, "output");
    }
  });
}

}  // namespace legato
