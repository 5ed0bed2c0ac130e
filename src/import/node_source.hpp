// The one kind of source: a list of nodes, whatever the format that it was read from.
#pragma once

#include "graph/source.hpp"
#include "import/onnx/proto.hpp"

namespace legato {

class NodeSource final : public detail::Source {
 public:
  NodeSource(onnx::ModelProto nodes, std::string called);

  void require_supported() const override;
  Values build(Graph& graph, const Values& arguments, Assumptions& assumptions) const override;
  std::map<std::string, int> count_types() const;

  const onnx::ModelProto model;
};

inline Model model_of(onnx::ModelProto nodes, std::string name) {
  return Model(std::make_shared<const NodeSource>(std::move(nodes), std::move(name)));
}
inline const NodeSource& nodes_of(const Model& model) { return dynamic_cast<const NodeSource&>(*model.source()); }

/// Works out types and shapes with no call in view. Where the structure depends on one, it takes the usual way, or else
/// throws.
class Inference {
 public:
  Graph graph;
  Assumptions assumptions;

  Inference();
  Value* input(const Port& port, bool is_state);

 private:
  int symbols_ = 0;
  std::map<std::string, Dim> named_axes_;
  std::map<int, Tensor> initial_states_;
};

Port port_of(std::string name, const Type& type);
/// An axis of -1 is open.
Port port_of(std::string name, DType dtype, const Extents& shape);

}  // namespace legato
