// Recognises a loop's body that is one recurrent cell, so that the loop can become a sequence operator.
#pragma once

#include "graph/builder.hpp"

namespace legato::openvino {

/// A body, built once on parameters that stand for its inputs.
struct BodySample {
  Value* slice = nullptr;
  Values carried;
  Values next;     ///< What each carried value becomes.
  Values stacked;  ///< What is kept of every iteration.
};

/// Gives what `scan_over` would, unless the body does more than reshape around one cell with constant weights.
std::optional<Values> as_sequence(Builder& b, const BodySample& body, const Values& initial, Value* sequence);

}  // namespace legato::openvino
