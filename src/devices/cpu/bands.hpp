// Finds the chains of nodes that do best to run a band of their result at a time, so that what passes between them
// stays in a core's own cache: a few rows of an image, one item of a batch, some queries of one attention head.
#pragma once

#include "devices/cpu/lowering.hpp"

namespace legato::cpu {

struct Box {
  PerAxis origin, extents;

  bool operator==(const Box&) const = default;
  /// Grows until it holds another.
  void include(const Box& other);
};

/// A node, with what its kernel does in passing.
struct Link {
  const BoundNode* bound;
  const Value* result;
  std::vector<const Value*> inputs;  ///< The node's, and then any addend.
  std::vector<Type> types;           ///< Of the node's.
  PerAxis extents;                   ///< Of the result.

  /// The part of each input that a part of the result needs, if that can be computed alone.
  std::optional<std::vector<Box>> needs(const Box& box) const;
  /// The operator that makes that part from those.
  Op narrowed(const Box& box, const Box& first_input) const;
};

struct Chain {
  std::vector<Link> links;  ///< From the last back. Only its result is used outside.
  PerAxis band;             ///< The extents of all but the last along each axis.

  struct Cut {
    std::map<const Value*, Box> boxes;    ///< What is wanted of each value.
    std::vector<std::vector<Box>> needs;  ///< By link, and then by input.
  };
  /// What a part of the result takes, if every link can be cut so.
  std::optional<Cut> cut_for(const Box& result) const;
};

class Bands {
 public:
  Bands(const Graph& graph, const BoundGraph& bound, const Lowering& lowering);

  bool has(const Node* node) const { return members_.contains(node); }
  const Chain* chain_to(const Node* last) const {
    const auto found = chains_.find(last);
    return found == chains_.end() ? nullptr : &found->second;
  }

 private:
  std::unordered_map<const Node*, Chain> chains_;
  std::unordered_set<const Node*> members_;
};

}  // namespace legato::cpu
