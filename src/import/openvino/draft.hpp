// A graph while it is being read: what the current and the legacy versions have in common.
#pragma once

#include <set>

#include "import/openvino/constants.hpp"
#include "import/openvino/topology.hpp"

namespace legato::openvino {

/// What the graphs of one file share.
class File {
 public:
  File(Element root, Index number, ReadWeights read) : net(root), version(number), weights(std::move(read)) {}

  const Element net;
  const Index version;
  WeightsFile weights;
  onnx::ModelProto model;
  std::set<std::string> unknown_precisions;

  bool is_legacy() const { return version < 10; }
  /// There is none for an open or an unknown one. The latter is noted, so that one message can name them all.
  std::optional<Precision> precision(std::string_view text);
  /// The name, or one like it if any graph has that already.
  std::string claim(const std::string& name);
  bool is_claimed(const std::string& name) const { return uses_.contains(name); }

 private:
  std::unordered_map<std::string, int> uses_;
};

/// Graphs compute in float32 what the file has in these types.
inline bool is_half(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }

/// Names go to whoever asks first, so the calls come in this order: inputs, outputs, `plan`, nodes, `finish`.
class Draft : public Topology {
 public:
  /// `nesting` counts the bodies around it.
  Draft(File& in, Element xml, int nesting);

  File& file;
  const int depth;

  /// The type and shape that the XML gives a port.
  Port declared(const Layer& layer, Element port) const;
  /// The text of a port's precision, for which legacy versions fall back on the layer's and the network's.
  std::string_view precision_of(const Layer& layer, Element port) const;

  /// Makes a layer's only output an input of the graph.
  void add_input(std::size_t layer, Port port);
  /// The same for an input port that no edge leads to.
  void add_loose_input(Endpoint to);
  /// `result` is the layer that makes it an output, if one does.
  void add_output(Endpoint from, const Layer* result = nullptr);

  /// Names the tensors of the layers that the outputs and `roots` need, and gives those layers in running order.
  std::vector<std::size_t> plan(std::vector<std::size_t> roots);

  /// A node with the layer's inputs and outputs, and the attributes of `data`.
  onnx::NodeProto& add_node(std::size_t layer, std::string_view domain, Element data);
  /// Leaves it out if the weights are, or if its precision is unknown.
  void add_weight(const std::string& name, Element place, std::string_view precision,
                  const std::optional<Extents>& shape, bool keeps_half = false);
  void read_state(std::size_t layer, const std::string& id, Port port);
  void assign_state(std::size_t layer, const std::string& id);
  const std::string& tensor(Endpoint from) const;

  onnx::GraphProto finish();

 private:
  struct Output {
    Endpoint from;
    Port port;
    bool is_cast = false;
  };
  struct State {
    Port port;
    const Layer *reader = nullptr, *writer = nullptr;
    std::string next;
  };

  /// What the file calls a tensor, best first.
  std::vector<std::string> names_of(Endpoint from) const;
  std::string prepared(const Port& input, const std::string& layer);
  std::string without_mean(const std::string& tensor, const Port& input, Element steps);
  State& state(const std::string& id);
  void finish_outputs();
  void finish_states();

  onnx::GraphProto graph_;
  std::map<Endpoint, std::string> tensors_, loose_inputs_;
  std::vector<Output> outputs_;
  std::vector<State> states_;
  std::map<std::string, std::size_t> state_positions_;
  std::vector<std::pair<std::string, Endpoint>> further_names_;
};

// One for each family of versions.
onnx::GraphProto read_current(Draft& draft);
onnx::GraphProto read_legacy(Draft& draft);

}  // namespace legato::openvino
