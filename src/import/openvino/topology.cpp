#include "import/openvino/topology.hpp"

namespace legato::openvino {
namespace {

Index id_of(Element element) { return get_attribute<Index>(element, "id"); }

std::vector<Element> ports_in(Element list, bool sorts) {
  std::vector<Element> ports;
  std::map<Index, Element> by_id;
  for (const Element port : list.children("port")) {
    require(by_id.emplace(id_of(port), port).second, "two {} ports have the id {}", list.name(), id_of(port));
    ports.push_back(port);
  }
  if (sorts) std::ranges::transform(by_id, ports.begin(), [](const auto& entry) { return entry.second; });
  return ports;
}

std::size_t position_of(Index id, const std::vector<Element>& ports, const Layer& layer, std::string_view side) {
  const auto found = std::ranges::find(ports, id, id_of);
  require(found != ports.end(), "layer '{}' has no {} port {}", layer.name, side, id);
  return found - ports.begin();
}

}  // namespace

std::size_t Layer::input(Index id) const { return position_of(id, inputs, *this, "input"); }
std::size_t Layer::output(Index id) const { return position_of(id, outputs, *this, "output"); }

Endpoint Layer::source(std::size_t input) const {
  require(input < sources.size(), "input {} is missing", input);
  const std::optional<Endpoint>& from = sources[input];
  if (!from) fail("no edge leads to its input port {}", id_of(inputs[input]));
  return *from;
}

Topology::Topology(Element graph, bool sorts_ports) {
  for (const Element xml : graph.child("layers").children("layer")) {
    const std::string_view type = trimmed(xml.attribute("type").value());
    Layer& layer = layers.emplace_back(Layer{xml, xml.attribute("name").value(), std::string(type)});
    layer.kind = onnx::lower_case(type);
    layer.blamed([&] {
      require(!type.empty(), "it has no type");
      if (layer.name.empty()) layer.name = fmt::format("{}_{}", type, id_of(xml));
      const auto [first, is_new] = positions_.emplace(id_of(xml), layers.size() - 1);
      require(is_new, "its id {} is also that of layer '{}'", id_of(xml), layers[first->second].name);
      layer.inputs = ports_in(xml.child("input"), sorts_ports);
      layer.outputs = ports_in(xml.child("output"), sorts_ports);
    });
    layer.sources.resize(layer.inputs.size());
  }
  require(!layers.empty(), "<{}> has no layers", graph.name());
  for (const Element edge : graph.child("edges").children("edge")) connect(edge);
}

void Topology::connect(Element edge) {
  const auto label = [&](const char* end) {
    const auto found = positions_.find(get_attribute<Index>(edge, end));
    return found == positions_.end() ? edge.attribute(end).value() : fmt::format("'{}'", layers[found->second].name);
  };
  within([&] { return fmt::format("the edge from layer {} to layer {}", label("from-layer"), label("to-layer")); },
         [&] {
           const std::size_t from = find(get_attribute<Index>(edge, "from-layer"));
           Layer& to = layers[find(get_attribute<Index>(edge, "to-layer"))];
           const auto port = get_attribute<Index>(edge, "to-port");
           std::optional<Endpoint>& source = to.sources[to.input(port)];
           require(!source, "another edge leads to port {} too", port);
           source = {from, layers[from].output(get_attribute<Index>(edge, "from-port"))};
         });
}

std::size_t Topology::find(Index id) const {
  const auto found = positions_.find(id);
  require(found != positions_.end(), "no layer has the id {}", id);
  return found->second;
}

std::vector<std::size_t> Topology::running_order(std::vector<std::size_t> roots) const {
  enum Mark : std::uint8_t { unneeded, needed, open, placed };
  std::vector<Mark> marks(layers.size(), unneeded);
  while (!roots.empty()) {
    const std::size_t layer = roots.back();
    roots.pop_back();
    if (std::exchange(marks[layer], needed) == needed) continue;
    for (const auto& source : layers[layer].sources)
      if (source) roots.push_back(source->layer);
  }

  std::vector<std::size_t> order;
  std::vector<Endpoint> path;  // The input at which each open layer goes on.
  const auto visit = [&](std::size_t layer) {
    require(marks[layer] != open, "layer '{}' depends on its own output: the edges form a cycle", layers[layer].name);
    if (marks[layer] != needed) return;
    marks[layer] = open;
    path.push_back({layer, 0});
  };
  for (std::size_t first = 0; first < layers.size(); ++first) {
    for (visit(first); !path.empty();) {
      const auto [layer, input] = path.back();
      ++path.back().port;
      if (input == layers[layer].sources.size()) {
        marks[layer] = placed;
        order.push_back(layer);
        path.pop_back();
      } else if (const auto& source = layers[layer].sources[input]) {
        visit(source->layer);
      }
    }
  }
  return order;
}

}  // namespace legato::openvino
