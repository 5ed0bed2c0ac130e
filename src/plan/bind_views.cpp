#include "plan/view_binder.hpp"

namespace legato {
namespace {

/// `data`, with its gathered axis replaced by the indices' own axes at a stride of 0.
View spread_data(const op::Gather& op, const View& data, const PerAxis& extents) {
  const PerAxis index_axes(extents.size() + 1 - data.rank());
  return {data.buffer, data.offset, extents,
          part(data.strides, 0, op.axis).append(index_axes).append(part(data.strides, op.axis + 1, data.rank()))};
}

/// The indices' strides over the axes of the result.
PerAxis spread_indices(const op::Gather& op, const PerAxis& strides, std::size_t rank) {
  PerAxis result = part(strides, 0, op.batch);
  result.resize(op.axis);
  result.append(part(strides, op.batch, strides.size()));
  result.resize(rank);
  return result;
}

}  // namespace

bool ViewBinder::show(const op::Reshape&) {
  const PerAxis extents = output_extents();
  if (auto reshaped = input(0).reshaped(extents)) return define(std::move(*reshaped));
  return define(view_in_order(0, input(0).order_for_reshape(extents)).refined(extents));
}

bool ViewBinder::show(const op::Transpose& op) { return define(input(0).transposed(op.order)); }

bool ViewBinder::show(const op::Broadcast&) { return define(input(0).broadcast(output_extents())); }

bool ViewBinder::show(const op::Slice& op) {
  return define(input(0).sliced(op.axis, op.start.value(), op.count.value(), op.step));
}

bool ViewBinder::show(const op::Frames& op) {
  View x = view(0);
  const Index hop = op.count == 1 ? 0 : x.strides[op.axis] * op.hop.value();
  x.strides = part(x.strides, 0, op.axis).append(std::array{hop}).append(part(x.strides, op.axis, x.rank()));
  x.extents = output_extents();
  return define(x);
}

bool ViewBinder::show(const op::Concat& op) {
  Mosaic result = input(0);
  for (std::size_t i = 1; i < node_->inputs.size(); ++i) result.append(input(i), op.axis);
  return define(std::move(result));
}

bool ViewBinder::show(const op::Pad& op) {
  const Mosaic& x = input(0);
  const Index length = x.extents[op.axis];
  const Index before = op.before.value();
  const Index total = output_extents()[op.axis];
  const bool is_flat = op.mode == op::Pad::zeros || op.mode == op::Pad::edge;
  if (!is_flat && total > 3 * length) return false;  // It would fold back on itself in many pieces.
  const auto resized = [&](Index count) {
    PerAxis extents = x.extents;
    extents[op.axis] = count;
    return extents;
  };

  Mosaic result;
  result.extents = resized(0);
  // The borders come in runs that step through the input evenly.
  const auto add_border = [&](Index position, Index end) {
    for (Index count = 0; position < end; position += count) {
      const Index first = op.source(position, length);
      const Index step = position + 1 < end ? op.source(position + 1, length) - first : 0;
      count = is_flat ? end - position : 1;
      while (position + count < end && op.source(position + count, length) == first + count * step) ++count;
      if (first < 0) result.append(filled(Tensor(input_type(0), {}), resized(count)), op.axis);
      else if (step == 0) result.append(x.sliced(op.axis, first, 1).broadcast(resized(count)), op.axis);
      else result.append(x.sliced(op.axis, first, count, step), op.axis);
    }
  };
  add_border(0, before);
  result.append(x, op.axis);
  add_border(before + length, total);
  return define(std::move(result));
}

/// Indices that step evenly along each of their axes, as those of a sliding window do, make a view.
bool ViewBinder::show(const op::Gather& op) {
  if (source(1)->known == Value::at_run) return false;
  Elements<Index> indices(Tensor(known(source(1)).view()));
  for (Index& index : indices) index = op::checked_position(index, input(0).extents[op.axis]);
  const PerAxis& shape = input(1).extents;
  PerAxis steps = broadcast_strides(shape.vector());
  for (Index& step : steps) step = indices[step] - indices[0];
  bool is_even = true;
  auto next = indices.begin();
  for_each_index(shape, [&](const Extents& index) { is_even = *next++ == indices[0] + dot(index, steps) && is_even; });
  if (!is_even) return false;

  const View data = view(0);
  View result = spread_data(op, data, output_extents());
  result.offset += indices[0] * data.strides[op.axis];
  steps = spread_indices(op, steps, result.rank());
  for (int axis = 0; axis < result.rank(); ++axis) result.strides[axis] += steps[axis] * data.strides[op.axis];
  return define(result);
}

ViewBinder::Gathering ViewBinder::gathering(const op::Gather& op) {
  const View data = view(0);
  const View given = view(1);
  const PerAxis extents = output_extents();
  const View from = spread_data(op, data, extents);
  const View indices{given.buffer, given.offset, extents, spread_indices(op, given.strides, extents.size())};

  // The result keeps the data's order in memory, so that whole runs can be copied.
  const int index_axes = given.rank() - op.batch;
  Axes order;
  for (const int axis : data.order()) {
    if (axis == op.axis) order = joined(order, axis_range(axis, axis + index_axes));
    else order.push_back(axis < op.axis ? axis : axis + index_axes - 1);
  }
  return {{data, given},
          from,
          indices,
          schedule_.allocate(schedule_.buffer(data).dtype, extents, order),
          order,
          data.extents[op.axis],
          data.strides[op.axis]};
}

}  // namespace legato
