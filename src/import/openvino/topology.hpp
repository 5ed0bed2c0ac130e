// The layers and edges of a network or a body, which all versions write alike.
#pragma once

#include <unordered_map>

#include "import/openvino/xml.hpp"

namespace legato::openvino {

/// A port, by the position of its layer and its position among that layer's inputs or outputs.
struct Endpoint {
  std::size_t layer = 0, port = 0;
  auto operator<=>(const Endpoint&) const = default;
};

struct Layer {
  Element xml;
  std::string name, type;
  std::string kind;  ///< The type in lower case.
  std::vector<Element> inputs, outputs;
  std::vector<std::optional<Endpoint>> sources;  ///< For each input.

  /// The position of the port with an id.
  std::size_t input(Index id) const;
  std::size_t output(Index id) const;
  Endpoint source(std::size_t input) const;

  /// Runs `action`, and names this layer if that fails.
  template <class Action>
  decltype(auto) blamed(const Action& action) const {
    return within([&] { return fmt::format("layer '{}' ({})", name, type); }, action);
  }
};

class Topology {
 public:
  /// Legacy versions order a layer's ports by id, later ones as they are written.
  Topology(Element graph, bool sorts_ports);

  std::vector<Layer> layers;

  /// The position of the layer with an id.
  std::size_t find(Index id) const;
  /// The roots and all that they depend on, each after its sources, and otherwise as in the file.
  std::vector<std::size_t> running_order(std::vector<std::size_t> roots) const;

 private:
  void connect(Element edge);

  std::unordered_map<Index, std::size_t> positions_;
};

}  // namespace legato::openvino
