#include "import/onnx/scope.hpp"

#include "import/onnx/call.hpp"
#include "import/openvino/layers.hpp"

namespace legato::onnx {

Values Results::tensors() const {
  Values values;
  for (const Item& item : *this) {
    require(item.tensor != nullptr, "value {} is {}, where only a tensor is supported", values.size(),
            item.sequence ? "a sequence" : "absent");
    values.push_back(item.tensor);
  }
  return values;
}

Results Scope::run(const GraphProto& proto, const Results& arguments) {
  require(arguments.size() == proto.inputs.size(), "a graph of {} inputs is given {}", proto.inputs.size(),
          arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) items_[proto.inputs[i].name] = arguments[i];
  for (const auto& [name, tensor] : proto.initializers)
    items_[name] = {graph.add(tensor, {}, fmt::format("tensor '{}'", name)).output()};
  for (const NodeProto& node : proto.nodes) {
    const std::string place = fmt::format("node '{}' ({})", node.label(), openvino::own_name(node.type));
    within([&]() -> const std::string& { return place; }, [&] { translate(node, place); });
  }
  Results results;
  for (const Port& output : proto.outputs) results.push_back(find(output.name));
  return results;
}

Results Scope::run_inner(const GraphProto& proto, const Results& arguments, Subgraph* subgraph) {
  Scope inner(model_, subgraph ? *subgraph->graph : graph, assumptions);
  inner.opset = proto.opset > 0 ? proto.opset : opset;
  inner.types = types;
  inner.outer_ = this;
  inner.subgraph_ = subgraph;
  inner.function_attributes_ = function_attributes_;
  inner.call_depth_ = call_depth_;
  return inner.run(proto, arguments);
}

Results Scope::call_function(const FunctionProto& function, const NodeProto& node, Results arguments) const {
  constexpr int kMaxCallDepth = 32;
  require(call_depth_ < kMaxCallDepth, "functions are nested more than {} deep", kMaxCallDepth);
  Attributes attributes = node.attributes;
  attributes.insert(function.defaults.begin(), function.defaults.end());
  Scope inner(model_, graph, assumptions);
  inner.opset = function.opset > 0 ? function.opset : opset;
  inner.function_attributes_ = &attributes;
  inner.call_depth_ = call_depth_ + 1;
  arguments.resize(std::max(arguments.size(), function.body.inputs.size()));
  return inner.run(function.body, arguments);
}

Item Scope::find(std::string_view name) {
  if (const auto found = items_.find(name); found != items_.end()) return found->second;
  require(outer_ != nullptr, "no input, weight or earlier node gives '{}'", name);
  Item item = outer_->find(name);
  if (subgraph_ && item.tensor) item.tensor = subgraph_->capture(item.tensor);
  if (subgraph_ && item.sequence)
    for (Value*& tensor : *item.sequence) tensor = subgraph_->capture(tensor);
  return item;
}

NodeProto Scope::resolved(const NodeProto& node) const {
  NodeProto copy = node;
  for (const auto& [name, attribute] : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&attribute);
    if (reference == nullptr) continue;
    const auto given = function_attributes_->find(reference->name);
    if (given == function_attributes_->end()) copy.attributes.erase(name);
    else copy.attributes[name] = given->second;
  }
  return copy;
}

void Scope::translate(const NodeProto& node, const std::string& place) {
  Results inputs;
  for (const std::string& input : node.inputs) inputs.push_back(input.empty() ? Item() : find(input));
  const auto filled_in = function_attributes_ ? std::optional(resolved(node)) : std::nullopt;
  const NodeProto& actual = filled_in ? *filled_in : node;

  Results results;
  if (const auto function = model_.functions.find(node.type); function != model_.functions.end()) {
    results = call_function(function->second, actual, std::move(inputs));
  } else {
    Call call(*this, actual, std::move(inputs));
    call.name = place;
    results = translations().at(node.type)(call);
    call.require_all_consumed();
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    require(i < results.size(), "output {} is not supported", i);
    require(results[i].tensor == nullptr || results[i].tensor->rank() <= kMaxRank, "output {} has more than {} axes", i,
            kMaxRank);
    items_[node.outputs[i]] = results[i];
    if (types == nullptr || results[i].tensor == nullptr) continue;
    (*types)[&node].resize(node.outputs.size());
    (*types)[&node][i] = results[i].tensor->type;
  }
}

}  // namespace legato::onnx
