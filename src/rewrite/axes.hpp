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

/// Pads or crops the input of some windows to just what they cover, and moves them there. `fill` is a scalar.
inline Value* bordered(Builder& b, Value* x, std::vector<op::Window>& windows, Value* fill) {
  for (int axis = x->rank() - static_cast<int>(windows.size()); op::Window & window : windows) {
    const Dim covered = max((window.count - 1) * window.stride + window.span(), 0);
    const auto border = [&](const Dim& width) {
      Shape shape = x->shape();
      shape[axis] = max(width, 0);
      return b.broadcast(fill, shape);
    };
    x = b.concat({border(window.before), x, border(covered - window.before - x->dim(axis))}, axis);
    x = b.slice(x, axis++, max(Dim(0) - std::exchange(window.before, 0), 0), covered);
  }
  return x;
}

}  // namespace legato
