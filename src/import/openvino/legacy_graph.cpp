// Reads a graph of IR 2 to 7, whose weights hang on the layers and whose outputs are what no layer reads.
#include "import/openvino/draft.hpp"
#include "import/openvino/layers.hpp"
#include "import/openvino/port_maps.hpp"

namespace legato::openvino {
namespace {

/// The element with a layer's attributes, which the oldest files name after its type.
Element data_of(const Layer& layer) {
  const std::array<std::string, 10> names{"data",      layer.kind + "_data", layer.kind,  "fc",  "fc_data",
                                          "crop-data", "elementwise_data",   "norm_data", "lrn", "batch_norm_data"};
  for (const std::string& name : names)
    if (const Element data = layer.xml.child(name.c_str()); !data.empty() && name != "input") return data;
  return {};
}

Element blob_of(const Layer& layer, const char* name) {
  for (const Element holder : {layer.xml, layer.xml.child("blobs")})
    if (const Element blob = holder.child(name); find_attribute<Index>(blob, "size").value_or(0) != 0) return blob;
  return {};
}

void add_blob(Draft& draft, const Layer& layer, const std::string& name, Element blob,
              const std::optional<Extents>& shape) {
  const pugi::xml_attribute own = blob.attribute("precision");
  const Element port =
      layer.outputs.empty() || !layer.xml.attribute("precision").empty() ? Element() : layer.outputs[0];
  draft.add_weight(name, blob, own.empty() ? draft.precision_of(layer, port) : own.value(), shape);
}

/// The blobs follow the inputs as two vectors, of which either may be absent.
void add_blobs(Draft& draft, const Layer& layer, onnx::NodeProto& node) {
  const auto add = [&](const char* name) {
    const Element blob = blob_of(layer, name);
    node.inputs.push_back(blob.empty() ? "" : draft.file.claim(layer.name + "/" + name));
    if (!blob.empty()) add_blob(draft, layer, node.inputs.back(), blob, {});
  };
  const bool has_weights = !blob_of(layer, "weights").empty();
  if (!has_weights && blob_of(layer, "biases").empty()) return;
  if (has_weights || node.inputs.size() == 1) add("weights");
  add("biases");
}

/// Makes attributes of what some layers say only through their ports or through child elements.
void add_implied_attributes(const Layer& layer, onnx::NodeProto& node) {
  const auto put = [&](const char* name, const Extents& list) {
    node.attributes[name] = onnx::AttributeText{comma_list(list)};
  };
  const Element data = data_of(layer);
  if (layer.kind == "split" || layer.kind == "slice") {
    Extents lengths;
    for (const Port& port : node.declared) {
      const Extents shape = fixed_shape(port.shape);
      const Index axis = find_attribute<Index>(data, "axis").value_or(1);
      lengths.push_back(shape[absolute_axis(axis, static_cast<int>(shape.size()))]);
    }
    put("lengths", lengths);
  }
  if (!layer.inputs.empty() && !layer.outputs.empty()) {
    Extents sizes;
    for (const Element port : layer.inputs) sizes = joined(sizes, fixed_shape(shape_of_port(port)));
    put("input_sizes", sizes);
    put("output_shape", fixed_shape(shape_of_port(layer.outputs.front())));
  }
  if (layer.kind == "topk" && node.declared.size() == 1 && !is_float(node.declared.front().dtype))
    put("indices_only", {1});
  if (layer.kind == "crop" && !data.child("crop").empty()) {
    Extents axes;
    Extents offsets;
    for (const Element crop : data.children("crop")) {
      axes.push_back(get_attribute<Index>(crop, "axis"));
      offsets.push_back(get_attribute<Index>(crop, "offset"));
    }
    put("axis", axes);
    put("offset", offsets);
  }
}

/// Lists the ports of a body that a port map points at, which become its inputs or its outputs.
class MappedPorts {
 public:
  MappedPorts(const Draft& body, std::size_t (Layer::*side)(Index) const) : body_(body), side_(side) {}

  std::vector<Endpoint> ports;

  std::size_t operator()(Element entry, const char* layer_attribute, const char* port_attribute) {
    const std::size_t layer = body_.find(get_attribute<Index>(entry, layer_attribute));
    const Endpoint port{layer, (body_.layers[layer].*side_)(get_attribute<Index>(entry, port_attribute))};
    if (!contains(ports, port)) ports.push_back(port);
    return std::ranges::find(ports, port) - ports.begin();
  }

 private:
  const Draft& body_;
  std::size_t (Layer::*side_)(Index) const;
};

onnx::GraphProto read_layers(Draft& draft, const std::vector<std::size_t>& roots);

void read_body(Draft& draft, const Layer& layer, onnx::NodeProto& node) {
  Draft body(draft.file, layer.xml.child("body"), draft.depth + 1);
  MappedPorts inputs(body, &Layer::input);
  MappedPorts outputs(body, &Layer::output);
  for (const Element entry : layer.xml.child("port_map").children("input"))
    inputs(entry, "internal_layer_id", "internal_port_id");
  for (const Element entry : layer.xml.child("port_map").children("output"))
    outputs(entry, "internal_layer_id", "internal_port_id");
  for (const Element edge : layer.xml.child("back_edges").children("edge")) {
    inputs(edge, "to-layer", "to-port");
    outputs(edge, "from-layer", "from-port");
  }
  for (const Endpoint to : inputs.ports) body.add_loose_input(to);
  for (const Endpoint from : outputs.ports) body.add_output(from);
  add_body(node, layer.xml, "", read_layers(body, {}),
           {inputs, outputs, [&](Index id) { return layer.input(id); }, [&](Index id) { return layer.output(id); }});
}

void read_operator(Draft& draft, std::size_t position) {
  const Layer& layer = draft.layers[position];
  onnx::NodeProto& node = draft.add_node(position, kLegacyDomain, data_of(layer));
  node.opset = 1;
  // These chose among Caffe's and the Inference Engine's kernels.
  for (const char* hint : {"engine", "quantization_level", "primitivespriority"}) node.attributes.erase(hint);
  if (layer.kind == "activation") {  // It stands for the layer that its attribute names.
    const std::string_view type = trimmed(data_of(layer).attribute("type").value());
    require(!type.empty(), "it does not say which activation it is");
    node.type = find_type(kLegacyDomain, type).value_or(std::string(kLegacyDomain).append(type));
    node.attributes.erase("type");
  }
  add_blobs(draft, layer, node);
  add_implied_attributes(layer, node);
  if (!layer.xml.child("body").empty()) read_body(draft, layer, node);
}

void read_memory(Draft& draft, std::size_t position) {
  const Layer& layer = draft.layers[position];
  const Element data = layer.xml.child("data");
  const std::string id(trimmed(data.attribute("id").value()));
  const auto index = get_attribute<Index>(data, "index");
  require(find_attribute<Index>(data, "size").value_or(2) == 2, "its size is not 2");
  require(index == 1 ? layer.outputs.size() == 1 && layer.inputs.empty() : index == 0 && layer.inputs.size() == 1,
          "it needs either index 1 and one output, to read, or index 0 and one input, to write");
  if (index == 1) draft.read_state(position, id, draft.declared(layer, layer.outputs.front()));
  else draft.assign_state(position, id);
}

void read_constant(Draft& draft, std::size_t position) {
  const Layer& layer = draft.layers[position];
  const Element blob = blob_of(layer, "custom").empty() ? blob_of(layer, "weights") : blob_of(layer, "custom");
  require(!blob.empty() && layer.outputs.size() == 1, "it needs a <custom> blob and one output");
  add_blob(draft, layer, draft.tensor({position, 0}), blob, fixed_shape(shape_of_port(layer.outputs.front())));
}

onnx::GraphProto read_layers(Draft& draft, const std::vector<std::size_t>& roots) {
  for (const std::size_t i : draft.plan(roots)) {
    const Layer& layer = draft.layers[i];
    layer.blamed([&] {
      draft.file.precision(layer.xml.attribute("precision").value());
      if (layer.kind == "const") read_constant(draft, i);
      else if (layer.kind == "memory") read_memory(draft, i);
      else if (layer.kind != "input") read_operator(draft, i);
    });
  }
  return draft.finish();
}

}  // namespace

onnx::GraphProto read_legacy(Draft& draft) {
  std::vector<std::size_t> all(draft.layers.size());
  std::iota(all.begin(), all.end(), 0);
  std::set<Endpoint> read;
  for (const std::size_t i : all) {
    const Layer& layer = draft.layers[i];
    layer.blamed([&] {
      if (layer.kind == "input")
        draft.add_input(i, draft.declared(layer, layer.outputs.empty() ? Element() : layer.outputs.front()));
      for (std::size_t port = 0; port < layer.sources.size(); ++port) {
        if (const auto& source = layer.sources[port]) read.insert(*source);
        else draft.add_loose_input({i, port});
      }
    });
  }
  for (const std::size_t i : all) {
    const Layer& layer = draft.layers[i];
    for (std::size_t port = 0; port < layer.outputs.size(); ++port)
      if (!read.contains({i, port}) && (layer.kind != "memory" || layer.inputs.empty()))
        layer.blamed([&] { draft.add_output({i, port}); });
  }
  return read_layers(draft, all);
}

}  // namespace legato::openvino
