#include <legato/builder.hpp>

#include "graph/hash.hpp"
#include "import/node_source.hpp"
#include "import/openvino/layers.hpp"

namespace legato {
namespace {

std::shared_ptr<const onnx::GraphProto> as_body(const Model& body) {
  const onnx::ModelProto& model = nodes_of(body).model;
  body.source()->require_supported();
  require(model.state_count == 0 && model.functions.empty(), "a body can have neither states nor functions");
  auto graph = std::make_shared<onnx::GraphProto>(model.graph);
  graph->opset = model.opset;
  return graph;
}

onnx::Attribute as_attribute(const ModelBuilder::Attribute& given) {
  return std::visit(
      []<class T>(const T& value) -> onnx::Attribute {
        if constexpr (std::is_same_v<T, Model>) return as_body(value);
        else if constexpr (std::is_scalar_v<T> || std::is_same_v<T, std::string>)
          return onnx::AttributeText{fmt::to_string(value)};
        else return onnx::AttributeText{comma_list(value)};
      },
      given);
}

}  // namespace

class ModelBuilder::Work {
 public:
  explicit Work(int opset) : opset_(opset) { model_.opset = onnx::kNewestOpset; }

  Port input(const Port& port) {
    require_unused(port.name);
    Value* value = inference_.input(port, false);
    model_.graph.inputs.push_back(port);
    note(port.name);
    return define(port.name, value);
  }

  Port constant(Tensor tensor, const std::string& given) {
    const std::string name = name_for("Constant", given);
    note(name + to_string(tensor));
    model_.fingerprint = hash_bytes({tensor.data(), tensor.bytes()}, model_.fingerprint);
    model_.graph.initializers[name] = tensor;
    return define(name, Builder(inference_.graph).constant(std::move(tensor)));
  }

  std::vector<Port> node(std::string_view type, const std::vector<Port>& inputs, const Attributes& attributes,
                         const std::string& given) {
    onnx::NodeProto node{.name = name_for(openvino::own_name(type), given), .type = std::string(type), .opset = opset_};
    std::string text = node.type;
    Values arguments;
    for (const Port& port : inputs) arguments.push_back(find(node.inputs.emplace_back(port.name)));
    for (const auto& [name, value] : attributes) {
      const auto* own = std::get_if<onnx::AttributeText>(&(node.attributes[name] = as_attribute(value)));
      text +=
          fmt::format(" {}={}", name, own ? own->text : std::to_string(std::get<Model>(value).source()->fingerprint));
    }
    const Values results = translate(node, arguments);
    for (std::size_t i = 0; i < results.size(); ++i)
      require_unused(node.outputs.emplace_back(i == 0 ? node.name : fmt::format("{}.{}", node.name, i)));

    std::vector<Port> ports;
    for (std::size_t i = 0; i < results.size(); ++i) ports.push_back(define(node.outputs[i], results[i]));
    note(fmt::format("{} {} {}", node.name, text, comma_list(node.inputs)));
    model_.graph.nodes.push_back(std::move(node));
    return ports;
  }

  Port read_state(const std::string& name, const Port& initial) {
    const Port state = port_of(name, find(initial.name)->type);
    require_unused(name);
    define(name, inference_.input(state, true));
    states_.push_back({state, {}});
    return node("openvino.ReadValue", {state, initial}, {}, {}).front();
  }

  void assign_state(const std::string& name, const Port& value) {
    const auto state = std::ranges::find_if(states_, [&](const State& own) { return own.port.name == name; });
    require(state != states_.end(), "no state '{}' has been read", name);
    require(!state->next, "state '{}' has been assigned already", name);
    Shape shape = find(name)->shape();
    require(find(value.name)->dtype() == state->port.dtype && unify(shape, find(value.name)->shape()),
            "state '{}' is {}, but '{}' is {}", name, to_string(state->port), value.name, find(value.name)->type);
    state->next = node("openvino.Assign", {value}, {}, {}).front();
  }

  Model model(const std::vector<Port>& outputs) const {
    onnx::ModelProto model = model_;
    for (const Port& output : outputs) model.graph.outputs.push_back(port_of(output.name, find(output.name)->type));
    for (const auto& [port, next] : states_) {
      if (!next) fail("state '{}' is read but never assigned", port.name);
      model.graph.inputs.push_back(port);
      model.graph.outputs.push_back(*next);
    }
    model.state_count = states_.size();
    require(!model.graph.outputs.empty(), "the model has no outputs and no states");
    return model_of(std::move(model), "the model");
  }

 private:
  struct State {
    Port port;
    std::optional<Port> next;
  };

  Values translate(const onnx::NodeProto& node, const Values& arguments) {
    const std::string place = fmt::format("node '{}' ({})", node.name, openvino::own_name(node.type));
    return within([&]() -> const std::string& { return place; },
                  [&] {
                    onnx::Scope scope(model_, inference_.graph, inference_.assumptions);
                    onnx::Call call(scope, node, arguments);
                    call.name = place;
                    const onnx::Results results = onnx::translations().at(node.type)(call);
                    call.require_all_consumed();
                    call.require_all_inputs_heeded();
                    return results.tensors();
                  });
  }

  void require_unused(const std::string& name) const {
    require(!name.empty() && !values_.contains(name), "the name '{}' is empty or taken", name);
  }
  std::string name_for(std::string_view type, std::string name) const {
    if (!name.empty()) require_unused(name);
    for (std::size_t number = values_.size(); name.empty() || values_.contains(name); ++number)
      name = fmt::format("{}_{}", type, number);
    return name;
  }
  Value* find(const std::string& name) const {
    const auto found = values_.find(name);
    require(found != values_.end(), "this builder has no tensor '{}'", name);
    return found->second;
  }
  Port define(const std::string& name, Value* value) { return port_of(name, (values_[name] = value)->type); }
  void note(const std::string& text) {
    model_.fingerprint = hash_bytes(std::as_bytes(std::span(text)), model_.fingerprint);
  }

  int opset_;
  onnx::ModelProto model_;
  Inference inference_;
  std::map<std::string, Value*> values_;
  std::vector<State> states_;
};

ModelBuilder::ModelBuilder(int opset) : work_(std::make_unique<Work>(opset)) {
  require(opset > 0, "there is no operator set {}", opset);
}
ModelBuilder::ModelBuilder(ModelBuilder&&) noexcept = default;
ModelBuilder& ModelBuilder::operator=(ModelBuilder&&) noexcept = default;
ModelBuilder::~ModelBuilder() = default;

ModelBuilder::Work& ModelBuilder::work() const {
  require(work_ != nullptr, "the builder has been moved from");
  return *work_;
}

std::vector<std::string> ModelBuilder::operators() {
  std::vector<std::string> names;
  for (const auto& [type, translation] : onnx::translations())
    if (type.starts_with(openvino::kDomain) && type != "openvino.ReadValue" && type != "openvino.Assign")
      names.emplace_back(openvino::own_name(type));
  return names;
}

Port ModelBuilder::input(const std::string& name, DType dtype, const Extents& shape) {
  return work().input(port_of(name, dtype, shape));
}
Port ModelBuilder::constant(const TensorView& value, const std::string& name) {
  return work().constant(Tensor(value), name);
}

std::vector<Port> ModelBuilder::node(const std::string& type, const std::vector<Port>& inputs,
                                     const Attributes& attributes, const std::string& name) {
  const auto known = openvino::find_type(openvino::kDomain, type);
  if (!known) fail("there is no operator '{}'", type);
  require(known != "openvino.ReadValue" && known != "openvino.Assign",
          "read_state and assign_state take the place of {}", type);
  return work().node(*known, inputs, attributes, name);
}

Port ModelBuilder::read_state(const std::string& name, const Port& initial) { return work().read_state(name, initial); }
void ModelBuilder::assign_state(const std::string& name, const Port& value) { work().assign_state(name, value); }
Model ModelBuilder::model(const std::vector<Port>& outputs) const { return work().model(outputs); }

}  // namespace legato
