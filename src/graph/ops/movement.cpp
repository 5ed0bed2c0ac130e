#include "graph/ops/movement.hpp"

#include "graph/elements.hpp"
#include "graph/ops/arithmetic.hpp"
#include "graph/ops/failures.hpp"

namespace legato::op {
namespace {

/// Copies the `to`th run of `count` elements from the `from`th of `source`.
void copy_run(const Tensor& source, Index from, Tensor& target, Index to, Index count) {
  const auto bytes = count * static_cast<Index>(size_of(source.dtype()));
  std::copy_n(source.data() + from * bytes, bytes, target.data() + to * bytes);
}

Index modulo(Index a, Index b) { return (a % b + b) % b; }

}  // namespace

Type Concat::infer(Types inputs) const {
  require(!inputs.empty(), "there is nothing to join");
  Type type = inputs[0];
  require_axis(type, axis);
  for (const Type& input : inputs.subspan(1)) {
    require(input.dtype == type.dtype && unify(type.shape, input.shape, axis), "cannot join {} and {} along axis {}",
            inputs[0], input, axis);
    type.shape[axis] = type.shape[axis] + input.shape[axis];
  }
  return type;
}

Tensor Concat::evaluate(Tensors inputs, const Extents& shape) const {
  Tensor result(inputs[0].dtype(), shape);
  const Extents strides = dense_strides(shape);
  std::byte* to = result.data();
  for (const Tensor& input : inputs) {
    if (input.size() == 0) continue;
    copy_elements(input.dtype(), input.shape(), input.data(), dense_strides(input.shape()), to, strides);
    to += input.shape()[axis] * strides[axis] * size_of(input.dtype());
  }
  return result;
}

Index Pad::source(Index position, Index length) const {
  const Index i = position - before.value();
  if (i >= 0 && i < length) return i;
  if (mode == zeros) return -1;
  if (mode == wrap) return modulo(i, length);
  if (mode == edge || length == 1) return std::clamp<Index>(i, 0, length - 1);
  const Index phase = modulo(i, 2 * (length - 1));
  return phase < length ? phase : 2 * (length - 1) - phase;
}

Type Pad::infer(Types inputs) const {
  Type type = inputs[0];
  require_axis(type, axis);
  require(before.highest() >= 0 && after.highest() >= 0, "the padding ({}, {}) is negative", before, after);
  require(mode == zeros || type.shape[axis] != 0 || before + after == 0, "axis {} of {} has no elements to pad with",
          axis, type);
  type.shape[axis] = before + type.shape[axis] + after;
  return type;
}

Tensor Pad::evaluate(Tensors inputs, const Extents& shape) const {
  Tensor result(inputs[0].dtype(), shape);
  const Lines from(inputs[0].shape(), axis, axis + 1);
  for (Index position = 0; position < shape[axis]; ++position) {
    const Index i = source(position, from.length);
    for (Index o = 0; i >= 0 && o < from.outer; ++o)
      copy_run(inputs[0], o * from.length + i, result, o * shape[axis] + position, from.inner);
  }
  return result;
}

Index checked_position(Index index, Index length) {
  if (index < -length || index >= length) fail_on_index(index, length);
  return index < 0 ? index + length : index;
}

Type Gather::infer(Types inputs) const {
  const Type& data = inputs[0];
  const Type& indices = inputs[1];
  require_axis(data, axis);
  require(is_integer(indices.dtype), "the indices are {}, not integers", indices);
  Shape shape = part(data.shape, 0, std::clamp(batch, 0, axis));
  require(batch >= 0 && batch <= axis && batch <= indices.rank() && unify(shape, part(indices.shape, 0, batch)),
          "the first {} axes of {} and {} differ", batch, data, indices);
  shape = joined(shape, part(data.shape, batch, axis));
  shape = joined(shape, part(indices.shape, batch, indices.rank()));
  return {data.dtype, joined(shape, part(data.shape, axis + 1, data.rank()))};
}

Tensor Gather::evaluate(Tensors inputs, const Extents& shape) const {
  Tensor result(inputs[0].dtype(), shape);
  const Elements<Index> indices(inputs[1]);
  const Lines from(inputs[0].shape(), axis, axis + 1);
  const Index rows_per_batch = Lines(inputs[0].shape(), batch, axis).length;
  const Index count = Lines(inputs[1].shape(), batch, batch).inner;
  for (Index o = 0; o < from.outer; ++o) {
    for (Index i = 0; i < count; ++i) {
      const Index position = checked_position(indices[o / rows_per_batch * count + i], from.length);
      copy_run(inputs[0], o * from.length + position, result, o * count + i, from.inner);
    }
  }
  return result;
}

Type ScatterND::infer(Types inputs) const {
  const Type& data = inputs[0];
  const Type& indices = inputs[1];
  require_same_dtype(data, inputs[2]);
  require(is_integer(indices.dtype) && batch >= 0 && indices.rank() > batch && indices.shape.back().value() >= 0 &&
              batch + indices.shape.back().value() <= data.rank(),
          "{} cannot index {}", indices, data);
  Shape leading = part(data.shape, 0, batch);
  Shape updates = joined(part(indices.shape, 0, indices.rank() - 1),
                         part(data.shape, batch + indices.shape.back().value(), data.rank()));
  require(unify(leading, part(indices.shape, 0, batch)) && unify(updates, inputs[2].shape),
          "the updates {} do not fit indices {} into {}", inputs[2], indices, data);
  return data;
}

Tensor ScatterND::evaluate(Tensors inputs, const Extents& shape) const {
  const Elements<Index> indices(inputs[1]);
  const Extents& index_shape = inputs[1].shape();
  const auto depth = static_cast<int>(index_shape.back());
  const Lines parts(shape, batch, batch + depth);
  const Index rows = Lines(index_shape, batch, static_cast<int>(index_shape.size()) - 1).length;
  Extents targets(parts.outer * rows);
  for (Index row = 0; row < std::ssize(targets); ++row) {
    targets[row] = row / rows;
    for (int k = 0; k < depth; ++k)
      targets[row] = targets[row] * shape[batch + k] + checked_position(indices[row * depth + k], shape[batch + k]);
  }

  Tensor result(inputs[0].view());
  if (!reduction) {
    for (Index row = 0; row < std::ssize(targets); ++row) copy_run(inputs[2], row, result, targets[row], parts.inner);
    return result;
  }
  return in_wide_type(result.dtype(), [&, kind = *reduction]<class T>(T) {
    const Elements<T> updates(inputs[2]);
    Elements<T> y(result);
    for (Index i = 0; i < updates.size(); ++i) {
      T& total = y[targets[i / parts.inner] * parts.inner + i % parts.inner];
      total = combine(kind, total, updates[i]);
    }
    return y.tensor();
  });
}

}  // namespace legato::op
