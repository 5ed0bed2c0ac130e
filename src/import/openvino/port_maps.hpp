// Turns a body's <port_map> and <back_edges> into the list attributes that docs/ir.md describes.
#pragma once

#include <functional>

#include "import/onnx/proto.hpp"
#include "import/openvino/xml.hpp"

namespace legato::openvino {

/// As the source of a body's input.
constexpr Index kCurrentIteration = -1;

/// How the entries of a port map point at things. Each function gives a position.
struct PortFinder {
  using Inner = std::function<std::size_t(Element entry, const char* layer_attribute, const char* port_attribute)>;
  using Outer = std::function<std::size_t(Index port_id)>;

  Inner body_input, body_output;
  Outer input, output;
};

/// `prefix` is "then_", "else_" or nothing.
void add_body(onnx::NodeProto& node, Element layer, const std::string& prefix, onnx::GraphProto body,
              const PortFinder& find);

}  // namespace legato::openvino
