#include "fixed/terms.hpp"

#include "rewrite/axes.hpp"

namespace legato::fixed {
namespace {

/// [..., spatial...] as [..., positions..., taps...].
Value* framed(Builder& b, Value* x, std::vector<op::Window> windows, double padding) {
  x = bordered(b, x, windows, b.scalar(x->dtype(), padding));
  for (int axis = x->rank() - static_cast<int>(windows.size()); const op::Window& window : windows) {
    x = b.make(op::Frames(axis, window.count, window.span(), window.stride), {x});
    ++axis;
    x = b.move_axis(b.slice(x, axis, 0, window.size, window.dilation), axis, -1);
  }
  return x;
}

Terms of_convolution(Builder& b, const op::Conv& conv, Value* x, Value* weights) {
  const auto count = static_cast<int>(conv.windows.size());
  const int channels = conv.channel_axis(x->rank());
  x = split_axis(b, framed(b, x, conv.windows, 0), channels, conv.groups, weights->dim(1));
  x = b.move_axis(x, channels + 1, channels + 1 + count);
  if (conv.groups > 1) x = b.repeat(x, channels, 1, floor_div(weights->dim(0), conv.groups));
  const Shape shape = joined(joined({weights->dim(0)}, Shape(count, 1)), part(weights->shape(), 1, weights->rank()));
  return {{x, b.with_rank(b.reshape(weights, shape), x->rank())}, count + 1};
}

}  // namespace

Terms terms_of(Builder& b, const Op& op, Values inputs, double padding) {
  Value* x = inputs[0];
  if (const auto* conv = op_as<op::Conv>(op)) return of_convolution(b, *conv, x, inputs[1]);
  if (op_as<op::MatMul>(op)) return {{b.insert_axis(x, -2), b.insert_axis(swap_last_axes(b, inputs[1]), -3)}, 1};
  if (const auto* pool = op_as<op::Pool>(op))
    return {{framed(b, x, pool->windows, padding)}, static_cast<int>(pool->windows.size())};
  const auto* reduce = op_as<op::Reduce>(op);
  if (!reduce) return {inputs};
  for (int axis = reduce->first; axis < reduce->last; ++axis) x = b.move_axis(b.insert_axis(x, axis + 1), axis, -1);
  return {{x}, reduce->last - reduce->first};
}

}  // namespace legato::fixed
