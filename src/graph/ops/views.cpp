#include "graph/ops/views.hpp"

#include "graph/elements.hpp"

namespace legato::op {

Type Reshape::infer(Types inputs) const {
  require(may_equal(product(inputs[0].shape), product(shape)), "cannot reshape {} to {}", inputs[0], shape);
  return {inputs[0].dtype, shape};
}

Type Transpose::infer(Types inputs) const {
  require(std::ranges::is_permutation(order, axis_range(0, inputs[0].rank())), "{} is not an order of the axes of {}",
          order, inputs[0]);
  return {inputs[0].dtype, permuted(inputs[0].shape, order)};
}

Tensor Transpose::evaluate(Tensors inputs, const Extents& shape) const {
  return strided_copy(inputs[0], shape, permuted(dense_strides(inputs[0].shape()), order));
}

void Transpose::add_stream_axis(const Dim&) {
  for (int& axis : order) ++axis;
  order.insert(order.begin(), 0);
}

Type Broadcast::infer(Types inputs) const {
  const auto fits = [](const Dim& from, const Dim& to) { return may_equal(from, 1) || may_equal(from, to); };
  require(std::ranges::equal(inputs[0].shape, shape, fits), "cannot broadcast {} to {}", inputs[0], shape);
  return {inputs[0].dtype, shape};
}

Tensor Broadcast::evaluate(Tensors inputs, const Extents& extents) { return broadcast_to(inputs[0], extents); }

Type Slice::infer(Types inputs) const {
  Type type = inputs[0];
  require_axis(type, axis);
  if (count.lowest() > 0) {
    for (const Dim& position : {start, start + (count - 1) * step}) {
      require(position.highest() >= 0 && (type.shape[axis] - position).highest() > 0,
              "position {} is outside axis {} of {}", position, axis, type);
    }
  }
  type.shape[axis] = count;
  return type;
}

Tensor Slice::evaluate(Tensors inputs, const Extents& shape) const {
  Extents strides = dense_strides(inputs[0].shape());
  const Index offset = start.value() * strides[axis];
  strides[axis] *= shape[axis] > 1 ? step : 0;
  return strided_copy(inputs[0], shape, strides, offset);
}

Type Frames::infer(Types inputs) const {
  Type type = inputs[0];
  require_axis(type, axis);
  require(hop.highest() > 0 && (count.lowest() <= 0 || (type.shape[axis] - (count - 1) * hop - size).highest() >= 0),
          "axis {} of {} does not hold {} frames of {} at a step of {}", axis, type, count, size, hop);
  type.shape[axis] = size;
  type.shape.insert(type.shape.begin() + axis, count);
  return type;
}

Tensor Frames::evaluate(Tensors inputs, const Extents& shape) const {
  Extents strides = dense_strides(inputs[0].shape());
  strides.insert(strides.begin() + axis, shape[axis] > 1 ? strides[axis] * hop.value() : 0);
  return strided_copy(inputs[0], shape, strides);
}

}  // namespace legato::op
