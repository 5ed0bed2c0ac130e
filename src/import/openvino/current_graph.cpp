// Reads a graph of IR 10 or 11, whose inputs, outputs and weights are layers.
#include "import/openvino/draft.hpp"
#include "import/openvino/layers.hpp"
#include "import/openvino/port_maps.hpp"

namespace legato::openvino {
namespace {

bool is_constant(const Layer& layer) { return layer.kind == "const" || layer.kind == "constant"; }

std::string variable_of(const Layer& layer) {
  return std::string(trimmed(layer.xml.child("data").attribute("variable_id").value()));
}

/// There is none for a version that is no operator set of OpenVINO's.
std::optional<Index> opset_of(const Layer& layer) {
  constexpr std::string_view kPrefix = "opset";
  const std::string version = find_attribute<std::string>(layer.xml, "version").value_or("opset1");
  if (version == "experimental" || version == "extension") return 6;
  if (!version.starts_with(kPrefix)) return {};
  Index number = 0;
  onnx::parse_attribute("version", version.substr(kPrefix.size()), number);
  return number > 0 ? std::optional(number) : std::nullopt;
}

/// A layer's first output, with the type and shape from two attributes where those are given.
Port stated_output(Draft& draft, const Layer& layer, const char* type, const char* shape) {
  require(!layer.outputs.empty(), "it has no output");
  const Element data = layer.xml.child("data");
  Port port = draft.declared(layer, layer.outputs.front());
  if (const auto precision = draft.file.precision(data.attribute(type).value())) port.dtype = precision->dtype;
  if (!data.attribute(shape).empty()) port.shape = parse_shape(data.attribute(shape).value());
  return port;
}

/// The position of the layer that an attribute names, among those of its kind.
PortFinder::Inner finder_of(const Draft& body, std::string_view kind) {
  return [&body, kind](Element entry, const char* attribute, const char*) -> std::size_t {
    const auto layer = body.layers.begin() + static_cast<Index>(body.find(get_attribute<Index>(entry, attribute)));
    require(layer->kind == kind, "layer '{}' is no {}", layer->name, kind);
    return std::ranges::count(body.layers.begin(), layer, kind, &Layer::kind);
  };
}

void read_body(Draft& draft, const Layer& layer, onnx::NodeProto& node, const std::string& prefix) {
  const Element xml = layer.xml.child((prefix + "body").c_str());
  if (xml.empty()) return;
  Draft body(draft.file, xml, draft.depth + 1);
  std::set<Index> output_ids;  // Some writers give the ports' ids, others their positions. Only the order is common.
  for (const Element entry : layer.xml.child((prefix + "port_map").c_str()).children("output"))
    output_ids.insert(get_attribute<Index>(entry, "external_port_id"));
  const auto input = [&](Index id) {
    require(id < std::ssize(layer.inputs), "there is no input {}", id);
    return static_cast<std::size_t>(id);
  };
  const auto output = [&](Index id) -> std::size_t {
    return std::distance(output_ids.lower_bound(0), output_ids.find(id));
  };
  add_body(node, layer.xml, prefix, read_current(body),
           {finder_of(body, "parameter"), finder_of(body, "result"), input, output});
}

void read_operator(Draft& draft, std::size_t position) {
  const Layer& layer = draft.layers[position];
  onnx::NodeProto& node = draft.add_node(position, kDomain, layer.xml.child("data"));
  const auto opset = opset_of(layer);
  node.opset = opset.value_or(1);
  if (!opset && find_type(kDomain, layer.type))
    node.type += fmt::format(" of {}", layer.xml.attribute("version").value());
  for (const char* attribute : {"destination_type", "output_type"}) {
    const auto precision = draft.file.precision(layer.xml.child("data").attribute(attribute).value());
    if (precision && is_half(precision->dtype)) node.attributes[attribute] = onnx::AttributeText{"f32"};
  }
  // Its kernels fill each byte from the other end than other one-bit constants do.
  if (layer.kind == "binaryconvolution") node.attributes["low_bit_first"] = Index{1};
  for (const char* prefix : {"", "then_", "else_"}) read_body(draft, layer, node, prefix);
}

void read_constant(Draft& draft, std::size_t position, bool keeps_half) {
  const Layer& layer = draft.layers[position];
  const Element data = layer.xml.child("data");
  const Extents shape = fixed_shape(stated_output(draft, layer, "element_type", "shape").shape);
  const pugi::xml_attribute type = data.attribute("element_type");
  draft.add_weight(draft.tensor({position, 0}), data,
                   type.empty() ? draft.precision_of(layer, layer.outputs.front()) : type.value(), shape, keeps_half);
}

void read_variable(Draft& draft, std::size_t position) {
  const Layer& layer = draft.layers[position];
  Port port = stated_output(draft, layer, "variable_type", "variable_shape");
  if (!port.shape && !layer.inputs.empty()) port.shape = std::vector<Axis>(shape_of_port(layer.inputs.front()).size());
  draft.read_state(position, variable_of(layer), port);
}

}  // namespace

onnx::GraphProto read_current(Draft& draft) {
  std::set<std::string> assigned;
  for (const Layer& layer : draft.layers)
    if (layer.kind == "assign") assigned.insert(variable_of(layer));
  std::vector<std::size_t> roots;
  std::vector<bool> is_only_converted(draft.layers.size(), true);  // Such weights may stay compressed.
  for (std::size_t i = 0; i < draft.layers.size(); ++i) {
    const Layer& layer = draft.layers[i];
    if (layer.kind == "parameter")
      layer.blamed([&] { draft.add_input(i, stated_output(draft, layer, "element_type", "shape")); });
    if (layer.kind == "parameter" || layer.kind == "assign") roots.push_back(i);
    if (layer.kind == "readvalue" && assigned.contains(variable_of(layer))) roots.push_back(i);
    for (const auto& source : layer.sources)
      if (source && layer.kind != "convert") is_only_converted[source->layer] = false;
  }
  for (const Layer& layer : draft.layers)
    if (layer.kind == "result") layer.blamed([&] { draft.add_output(layer.source(0), &layer); });

  for (const std::size_t i : draft.plan(roots)) {
    const Layer& layer = draft.layers[i];
    layer.blamed([&] {
      if (is_constant(layer)) read_constant(draft, i, is_only_converted[i]);
      else if (layer.kind == "readvalue") read_variable(draft, i);
      else if (layer.kind == "assign") draft.assign_state(i, variable_of(layer));
      else if (layer.kind != "parameter") read_operator(draft, i);
    });
  }
  return draft.finish();
}

}  // namespace legato::openvino
