#pragma once

#include <unordered_set>

#include "graph/graph.hpp"

namespace legato {

/// The nodes that follow products, and that their kernels do in passing. Each `take` looks at the only user of what the
/// product has become so far, and takes that node over if it is of the kind.
class Epilogues {
 public:
  Epilogues() = default;
  /// The graph must be pruned, and stay as it is.
  explicit Epilogues(const Graph& graph);

  /// Returns the constant, which holds one number for each column or one for all.
  Value* take_per_column(const Value* product, op::Binary::Kind kind);
  /// `only` is the one limit that will do.
  std::optional<float> take_limit(const Value* product, op::Binary::Kind kind, std::optional<float> only = {});
  /// Returns what is added, which is as large as the product and was made before it.
  const Value* take_addend(const Value* product, const std::function<bool(const Value*)>& will_do = {});

  bool has_taken(const Node* node) const { return taken_.contains(node); }
  /// The value that a node's kernel stores.
  const Value* result_of(const Node* node) const {
    const auto found = results_.find(node);
    return found == results_.end() ? node->outputs.data() : found->second;
  }

 private:
  Node* next_after(const Value* product) const;
  Value* constant_of_next(const Value* product, op::Binary::Kind kind) const;
  void take_next(const Value* product);

  std::vector<Node*> last_user_;
  std::unordered_set<const Node*> taken_;
  std::unordered_map<const Node*, const Value*> results_;
};

}  // namespace legato
