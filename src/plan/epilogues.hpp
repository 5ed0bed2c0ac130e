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

  bool take_cast_to_reals(const Value* product);
  /// To u8. Returns the zero point.
  std::optional<float> take_quantize(const Value* product);
  /// Returns the operator with the product as its left operand, and the other, which is as for `take_addend`.
  std::optional<std::pair<op::AddLevels, const Value*>> take_added_levels(const Value* product);
  /// Whether `take_quantize` would succeed after a factor for each column, a lower limit and an upper one, or some of
  /// them.
  bool leads_to_levels(const Value* product) const;

  bool has_taken(const Node* node) const { return taken_.contains(node); }
  /// The value that a node's kernel stores.
  const Value* result_of(const Node* node) const {
    const auto found = results_.find(node);
    return found == results_.end() ? node->outputs.data() : found->second;
  }

 private:
  Node* only_user(const Value* value) const { return value->users == 1 ? last_user_[value->id] : nullptr; }
  Node* next_after(const Value* product) const { return only_user(result_of(product->node)); }
  /// The other operand of the next node, if it is as large as the product and was made before it.
  const Value* earlier_operand(const Value* product) const;
  Value* constant_of_next(const Value* product, op::Binary::Kind kind) const;
  void take_next(const Value* product);

  std::vector<Node*> last_user_;
  std::unordered_set<const Node*> taken_;
  std::unordered_map<const Node*, const Value*> results_;
};

}  // namespace legato
