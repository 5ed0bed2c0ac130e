#pragma once

#include <unordered_map>

#include "graph/graph.hpp"

namespace legato {

/// A graph that is being built to run inside another, or as a part of it.
class Subgraph {
 public:
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();

  /// Captured values go after those already in `arguments`, which several subgraphs may share.
  /// Own parameters come first, and must all be added before anything is captured.
  explicit Subgraph(Values& arguments) : arguments_(arguments) {}

  Value* parameter(const Type& type) { return input(type, parameters_++, "a loop variable"); }

  /// What stands inside for a value of the outer graph.
  Value* capture(Value* outer) {
    Value*& inner = captured_[outer];
    if (inner != nullptr) return inner;
    const std::string& name = outer->node->name;
    if (outer->is_constant()) return inner = graph->add(op::Constant{outer->tensor()}, {}, name).output();
    if (!contains(arguments_, outer)) arguments_.push_back(outer);
    inner = input(outer->type,
                  parameters_ + static_cast<int>(std::ranges::find(arguments_, outer) - arguments_.begin()), name);
    inner->sizes = outer->sizes;
    return inner;
  }

 private:
  Value* input(const Type& type, int index, const std::string& name) {
    return graph->add(op::Input{type, false, index}, {}, name).output();
  }

  Values& arguments_;
  int parameters_ = 0;
  std::unordered_map<const Value*, Value*> captured_;
};

}  // namespace legato
