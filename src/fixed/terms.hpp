// Products, windows and reductions as views whose last axes hold what goes into one result.
#pragma once

#include "graph/builder.hpp"

namespace legato::fixed {

struct Terms {
  Values operands;  ///< Their other axes broadcast to those of the result.
  int axes = 0;
};

/// For an operator of the graph of reals, with other inputs of the same shapes. `padding` is a number.
Terms terms_of(Builder& b, const Op& op, Values inputs, double padding = 0);

}  // namespace legato::fixed
