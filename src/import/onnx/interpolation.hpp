// Reading a tensor between its elements.
#pragma once

#include "graph/builder.hpp"

namespace legato::onnx {

struct Interpolation {
  enum Mode : std::uint8_t { nearest, linear, cubic };
  Mode mode = linear;
  double sharpness = -0.75;  ///< Of the cubic.

  /// How many elements on each side of a position take part.
  int reach() const { return mode; }
  /// The share of an element that lies `offset` from the position.
  Value* weight(Builder& b, Value* offset) const;
};

/// What lies beyond the ends of an axis.
enum class Border : std::uint8_t { zeros, edge, mirror_at_centre, mirror_at_rim };

/// Reads x [..., C, spatial...] at `positions`, which hold one [..., P] for each spatial axis: [..., C, P].
Value* sample(Builder& b, Value* x, const Values& positions, const Interpolation& interpolation, Border border);

}  // namespace legato::onnx
