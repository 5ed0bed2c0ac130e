#pragma once

#include "graph/builder.hpp"

namespace legato {

/// Some columns of a value, as a sum of products with constant weights and of a bias. The constants
/// are computed afresh, so that they can be used anywhere in the graph.
struct Affine {
  struct Columns {
    Value* constant;
    Index first, count;
    Value* make(Builder& b) const { return b.slice(b.constant(constant->tensor()), -1, first, count); }
  };
  struct Term {
    Value* input;  ///< With the value's rows, in any shape.
    Columns weights;
  };
  std::vector<Term> terms;
  std::vector<Columns> biases;

  /// Sees through sums, slices of the last axis and reshapes of the others.
  static std::optional<Affine> of(Value* value);

  const Term* term_for(const Value* input) const;
  Value* bias(Builder& b, Index columns) const;

 private:
  bool add(Value* value, const Dim& rows, Index first, Index count, int depth);
};

/// The value behind any reshapes that leave its last axis alone.
Value* behind_reshapes(Value* value);

}  // namespace legato
