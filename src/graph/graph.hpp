#pragma once

#include <optional>

#include "graph/op.hpp"

namespace legato {

struct Node;

/// One output of a node.
struct Value {
  /// The earliest time at which the elements are known.
  enum Known : std::uint8_t { at_compile, at_bind, at_run };

  Node* node = nullptr;
  Type type;
  Known known = at_run;
  int id = 0;     ///< Its position among the graph's values, as of the last `prune`.
  int users = 0;  ///< Likewise; the graph's results count.
  /// The elements of a small integer tensor, where they follow from symbols.
  std::optional<std::vector<Dim>> sizes;

  bool is_constant() const { return known == at_compile; }
  /// The elements of a constant, which is a recipe until someone asks.
  const Tensor& tensor();
  /// Likewise, without keeping them.
  Tensor evaluate();

  DType dtype() const { return type.dtype; }
  int rank() const { return type.rank(); }
  const Shape& shape() const { return type.shape; }
  const Dim& dim(int axis) const { return type.shape.at(axis < 0 ? axis + rank() : axis); }

  /// The operator that makes it, if that is a `T`.
  template <class T>
  const T* made_by() const;
  /// An input of the operator that makes it.
  Value* input(std::size_t index) const;

 private:
  friend class Graph;
  std::optional<Tensor> tensor_;
};

using Values = std::vector<Value*>;

struct Node {
  Op op;
  std::string name;  ///< Says which node of the file it came from.
  Values inputs;
  std::vector<Value> outputs;

  Value* output() { return outputs.data(); }
};

template <class T>
const T* Value::made_by() const {
  return op_as<T>(std::as_const(node->op));
}

inline Value* Value::input(std::size_t index) const { return node->inputs.at(index); }

std::vector<Type> types_of(const Values& values);

/// Evaluates the nodes behind a value by reference, as far back as the values that are `given`.
Tensor compute(Value& value, const std::function<std::optional<Tensor>(Value&)>& given,
               const std::function<Op(const Op&)>& without_symbols);

/// Nodes in an order in which they can run. It is not safe to share between threads while its
/// constants are still being asked for.
class Graph {
 public:
  Values outputs;
  Values next_states;  ///< What each state becomes.

  /// Appends a node, and infers its types.
  Node& add(Op op, Values inputs, std::string name);
  const std::vector<Node*>& nodes() const { return order_; }
  /// Empties the order, for a pass that puts nodes back with `keep` and adds others between them.
  std::vector<Node*> take_nodes() { return std::exchange(order_, {}); }
  /// Appends a node that is already the graph's, after its inputs may have been exchanged.
  void keep(Node& node);

  /// Frees the nodes that no result needs, numbers the values and counts their users.
  void prune();
  /// Gives a node another constant of the same type as an input. It stays a recipe, and the node's own.
  void replace_constant(Node& node, std::size_t input, op::Stored other);
  /// Hands over the elements of a node's constant input, and leaves the node only its type.
  Tensor take_constant(Node& node, std::size_t input);
  /// Turns the constants that other nodes read into plain tensors, and drops their recipes.
  void compute_constants();
  /// Of a pruned graph, bodies included. They share their constants' elements.
  Graph copy() const;

  int value_count() const { return value_count_; }

 private:
  std::vector<std::unique_ptr<Node>> owned_;
  std::vector<Node*> order_;
  int value_count_ = 0;
};

/// A node with its symbols bound.
struct BoundNode {
  const Node* node;
  Op op;
};

/// A pruned graph with its symbols bound, which checks every shape that they left in doubt.
class BoundGraph {
 public:
  BoundGraph(const Graph& graph, Symbols& symbols);

  const std::vector<BoundNode>& nodes() const { return nodes_; }
  const Type& type_of(const Value* value) const { return types_[value->id]; }
  std::vector<Type> types_of(const Values& values) const;

 private:
  std::vector<BoundNode> nodes_;
  std::vector<Type> types_;
};

}  // namespace legato
