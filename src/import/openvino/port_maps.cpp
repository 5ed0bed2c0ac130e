#include "import/openvino/port_maps.hpp"

namespace legato::openvino {
namespace {

constexpr Index kUnmapped = -2;

/// The lists for the body's inputs, or for the layer's outputs.
class Side {
 public:
  explicit Side(std::size_t count)
      : sources_(count, kUnmapped), axes_(count), strides_(count), starts_(count), ends_(count), part_sizes_(count) {}

  void set(std::size_t position, Index source, Element entry) {
    require(position < sources_.size(), "it has more entries than there are ports");
    Index& own = sources_[position];
    // A counter may be listed as a carried value too.
    const bool counts = own == kCurrentIteration || source == kCurrentIteration;
    require(own == kUnmapped || counts, "two <{}> entries are for one port", entry.name());
    own = counts ? kCurrentIteration : source;
    const auto axis = find_attribute<Index>(entry, "axis");
    if (!axis) return;
    axes_[position] = *axis;
    strides_[position] = find_attribute<Index>(entry, "stride").value_or(1);
    require(strides_[position] != 0, "a stride is 0");
    starts_[position] = find_attribute<Index>(entry, "start").value_or(strides_[position] > 0 ? 0 : -1);
    ends_[position] = find_attribute<Index>(entry, "end").value_or(strides_[position] > 0 ? -1 : 0);
    part_sizes_[position] = find_attribute<Index>(entry, "part_size").value_or(1);
  }

  void store(onnx::NodeProto& node, const std::string& prefix, const std::vector<std::string>& names) const {
    for (std::size_t i = 0; i < names.size(); ++i) require(sources_[i] != kUnmapped, "it leaves out '{}'", names[i]);
    const auto put = [&](const char* name, const Extents& list) {
      node.attributes[prefix + name] = onnx::AttributeText{comma_list(list)};
    };
    put("sources", sources_);
    if (std::ranges::count(strides_, 0) == std::ssize(strides_)) return;
    put("axes", axes_);
    put("strides", strides_);
    put("starts", starts_);
    put("ends", ends_);
    put("part_sizes", part_sizes_);
  }

 private:
  Extents sources_, axes_, strides_, starts_, ends_, part_sizes_;
};

void add_port_map(onnx::NodeProto& node, Element map, const std::string& prefix, const onnx::GraphProto& body,
                  const PortFinder& find) {
  Side inputs(body.inputs.size());
  for (const Element entry : map.children("input")) {
    const auto outer = get_attribute<Index>(entry, "external_port_id");
    const bool counts = outer < 0 || find_attribute<std::string>(entry, "purpose") == "current_iteration";
    inputs.set(find.body_input(entry, "internal_layer_id", "internal_port_id"),
               counts ? kCurrentIteration : static_cast<Index>(find.input(outer)), entry);
  }
  Side outputs(node.outputs.size());
  for (const Element entry : map.children("output")) {
    const auto outer = get_attribute<Index>(entry, "external_port_id");
    const auto inner = static_cast<Index>(find.body_output(entry, "internal_layer_id", "internal_port_id"));
    if (find_attribute<std::string>(entry, "purpose") == "execution_condition")
      node.attributes["condition_output"] = onnx::AttributeText{std::to_string(inner)};
    if (outer >= 0) outputs.set(find.output(outer), inner, entry);
  }
  std::vector<std::string> input_names(body.inputs.size());
  std::ranges::transform(body.inputs, input_names.begin(), &Port::name);
  inputs.store(node, prefix + "input_", input_names);
  outputs.store(node, prefix + "output_", node.outputs);
}

void add_back_edges(onnx::NodeProto& node, Element edges, const onnx::GraphProto& body, const PortFinder& find) {
  Extents sources(body.inputs.size(), -1);
  for (const Element edge : edges.children("edge")) {
    const std::size_t to = find.body_input(edge, "to-layer", "to-port");
    require(sources[to] < 0, "two of them lead to '{}'", body.inputs[to].name);
    sources[to] = static_cast<Index>(find.body_output(edge, "from-layer", "from-port"));
  }
  node.attributes["back_edges"] = onnx::AttributeText{comma_list(sources)};
}

}  // namespace

void add_body(onnx::NodeProto& node, Element layer, const std::string& prefix, onnx::GraphProto body,
              const PortFinder& find) {
  const std::string map = prefix + "port_map";
  within([&] { return "<" + map + ">"; }, [&] { add_port_map(node, layer.child(map.c_str()), prefix, body, find); });
  if (const Element edges = layer.child("back_edges"); !edges.child("edge").empty())
    within([] { return "<back_edges>"; }, [&] { add_back_edges(node, edges, body, find); });
  node.attributes[prefix + "body"] = std::make_shared<const onnx::GraphProto>(std::move(body));
}

}  // namespace legato::openvino
