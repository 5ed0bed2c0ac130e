// Rearrangements that several rules need.
#pragma once

#include "graph/builder.hpp"

namespace legato {

inline Value* swap_last_axes(Builder& b, Value* x) { return b.move_axis(x, -1, -2); }

/// Splits an axis in two.
inline Value* split_axis(Builder& b, Value* x, int axis, const Dim& outer, const Dim& inner) {
  axis = absolute_axis(axis, x->rank());
  return b.reshape(x, joined(joined(part(x->shape(), 0, axis), {outer, inner}), part(x->shape(), axis + 1, x->rank())));
}

/// Joins an axis with the next.
inline Value* join_axes(Builder& b, Value* x, int axis) {
  axis = absolute_axis(axis, x->rank());
  const Shape& shape = x->shape();
  return b.reshape(
      x, joined(joined(part(shape, 0, axis), {shape[axis] * shape[axis + 1]}), part(shape, axis + 2, x->rank())));
}

}  // namespace legato
