#pragma once

#include <unordered_map>

#include "graph/assumptions.hpp"
#include "graph/subgraph.hpp"
#include "import/onnx/proto.hpp"

namespace legato::onnx {

/// What a name in the file stands for: a tensor, a sequence of known length, or nothing.
struct Item {
  Value* tensor = nullptr;
  std::optional<Values> sequence;
};

/// The outputs of a node or a graph.
struct Results : std::vector<Item> {
  Results() = default;
  // NOLINTBEGIN(google-explicit-constructor): translations return whichever they have
  Results(Value* tensor) { push_back({tensor}); }
  Results(const Values& tensors) {
    for (Value* tensor : tensors) push_back({tensor});
  }
  Results(Item item) { push_back(std::move(item)); }
  // NOLINTEND(google-explicit-constructor)

  /// Throws unless all are tensors.
  Values tensors() const;
};

/// Translates one graph or function of the file. A branch or a loop's body sees the outer names.
class Scope {
 public:
  Scope(const ModelProto& model, Graph& target, Assumptions& made)
      : graph(target), assumptions(made), opset(model.opset), model_(model) {}

  Graph& graph;
  Assumptions& assumptions;
  Index opset;
  /// If set, it gets the types of each node's results.
  std::map<const NodeProto*, std::vector<std::optional<Type>>>* types = nullptr;

  Results run(const GraphProto& proto, const Results& arguments);
  /// Translates an inner graph into `subgraph`, or in line if that is null.
  Results run_inner(const GraphProto& proto, const Results& arguments, Subgraph* subgraph);

 private:
  Item find(std::string_view name);
  void translate(const NodeProto& node, const std::string& place);
  Results call_function(const FunctionProto& function, const NodeProto& node, Results arguments) const;
  /// The node, with the attributes that refer to the enclosing function's filled in.
  NodeProto resolved(const NodeProto& node) const;

  const ModelProto& model_;
  Scope* outer_ = nullptr;
  Subgraph* subgraph_ = nullptr;
  const Attributes* function_attributes_ = nullptr;
  int call_depth_ = 0;
  std::unordered_map<std::string_view, Item> items_;
};

}  // namespace legato::onnx
