// Rules that turn data movement into views, or avoid computing what is thrown away.
#include "graph/elements.hpp"
#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

Value* merge_transposes(Builder& b, Value* y) {
  const auto* second = y->made_by<op::Transpose>();
  const auto* first = second ? y->input(0)->made_by<op::Transpose>() : nullptr;
  return first ? b.transpose(y->input(0)->input(0), permuted(first->order, second->order)) : nullptr;
}

/// A slice that may reach outside its input is checked when shapes are bound, and so must stay.
bool is_surely_inside(const Value* y) {
  const op::Slice& slice = *y->made_by<op::Slice>();
  const Dim end = slice.start + (slice.count - 1) * slice.step;
  const Dim& low = slice.step > 0 ? slice.start : end;
  const Dim& high = slice.step > 0 ? end : slice.start;
  return low.lowest() >= 0 && (y->input(0)->dim(slice.axis) - high).lowest() > 0;
}

Value* merge_slices(Builder& b, Value* y) {
  const auto* second = y->made_by<op::Slice>();
  const auto* first = second ? y->input(0)->made_by<op::Slice>() : nullptr;
  if (!first || first->axis != second->axis || !is_surely_inside(y)) return nullptr;
  return b.slice(y->input(0)->input(0), first->axis, first->start + second->start * first->step, second->count,
                 (Dim(first->step) * second->step).value());
}

/// Computes only the part of a result that a slice keeps.
Value* narrow_producer(Builder& b, Value* y) {
  const auto* slice = y->made_by<op::Slice>();
  if (!slice || y->input(0)->users > 1) return nullptr;
  const Node& producer = *y->input(0)->node;
  const std::vector<Type> types = types_of(producer.inputs);

  Op narrowed = producer.op;
  Values inputs = producer.inputs;
  bool is_narrowed = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Reach needs = reach(producer.op, types, i, slice->axis);
    if (needs.kind == Reach::all || (needs.kind == Reach::window && (slice->step < 0 || !is_surely_inside(y))))
      return nullptr;
    if (needs.kind == Reach::point) inputs[i] = b.slice(inputs[i], needs.axis, slice->start, slice->count, slice->step);
    if (needs.kind == Reach::window) {
      op::Window& window = *op_as<op::Windowed>(narrowed)->window_along(y->rank(), needs.axis);
      window.before = window.before - slice->start * window.stride;
      window.stride = (Dim(window.stride) * slice->step).value();
      window.count = slice->count;
    }
    is_narrowed = is_narrowed || needs.kind != Reach::none;
  }
  if (!is_narrowed) return nullptr;
  b.name = producer.name;
  return b.make(narrowed, inputs);
}

Value* gather_as_slice(Builder& b, Value* y) {
  const auto* gather = y->made_by<op::Gather>();
  if (!gather || gather->batch > 0 || !y->input(1)->is_constant()) return nullptr;
  const Elements<Index> indices(y->input(1)->tensor());
  if (indices.size() == 0) return nullptr;
  const Dim& length = y->input(0)->shape()[gather->axis];
  const auto is_near = [&](Index index) { return std::abs(static_cast<double>(index)) <= length.highest(); };
  if (!std::ranges::all_of(indices, is_near)) return nullptr;

  const Index step = indices.size() > 1 ? indices[1] - indices[0] : 1;
  for (Index i = 1; i < indices.size(); ++i)
    if (step == 0 || indices[i] - indices[i - 1] != step || (indices[i] < 0) != (indices[0] < 0)) return nullptr;
  const Dim start = indices[0] < 0 ? length + indices[0] : indices[0];
  return b.reshape(b.slice(y->input(0), gather->axis, start, indices.size(), step), y->shape());
}

/// `data` with the box at `origin` replaced, along the axes from `axis` on.
Value* with_box(Builder& b, Value* data, Value* box, const Extents& origin, int axis = 0) {
  if (axis == std::ssize(origin)) return box;
  const Dim end = box->dim(axis) + origin[axis];
  Value* middle = with_box(b, b.slice(data, axis, origin[axis], box->dim(axis)), box, origin, axis + 1);
  return b.concat({b.slice(data, axis, 0, origin[axis]), middle, b.slice(data, axis, end, data->dim(axis) - end)},
                  axis);
}

/// Exporters write `cache[a:b] = x` as a scatter that lists every index of the box.
Value* scatter_as_concat(Builder& b, Value* y) {
  const auto* scatter = y->made_by<op::ScatterND>();
  if (!scatter || scatter->batch > 0 || scatter->reduction || !y->input(1)->is_constant()) return nullptr;
  const Elements<Index> indices(y->input(1)->tensor());
  if (indices.size() == 0) return nullptr;
  const Index depth = y->input(1)->dim(-1).value();
  const Extents origin(indices.begin(), indices.begin() + depth);
  Extents box(indices.end() - depth, indices.end());
  for (Index k = 0; k < depth; ++k) {
    if (origin[k] < 0 || box[k] < origin[k] || static_cast<double>(box[k]) >= y->shape()[k].lowest()) return nullptr;
    box[k] += 1 - origin[k];
  }
  if (element_count(box) * depth != indices.size()) return nullptr;

  bool is_box = true;
  auto next = indices.begin();
  for_each_index(box, [&](const Extents& index) {
    for (Index k = 0; k < depth; ++k) is_box = *next++ == origin[k] + index[k] && is_box;
  });
  if (!is_box) return nullptr;
  const Shape shape = joined(Shape(box.begin(), box.end()), part(y->shape(), depth, y->rank()));
  return with_box(b, y->input(0), b.reshape(y->input(2), shape), origin);
}

Value* absorb_padding(Builder& b, Value* y) {
  const auto* pool = y->made_by<op::Pool>();
  if (!y->made_by<op::Conv>() && !(pool && pool->kind == op::Pool::sum)) return nullptr;
  const auto* pad = y->input(0)->made_by<op::Pad>();
  if (!pad || pad->mode != op::Pad::zeros) return nullptr;

  Op padded = y->node->op;
  op::Window* window = op_as<op::Windowed>(padded)->window_along(y->rank(), pad->axis);
  if (!window) return nullptr;
  window->before = window->before + pad->before;
  Values inputs = y->node->inputs;
  inputs[0] = inputs[0]->input(0);
  return b.make(padded, inputs);
}

}  // namespace

std::span<const Rule> movement_rules() {
  static constexpr std::array kRules{
      Rule{"merge_transposes", merge_transposes},   Rule{"merge_slices", merge_slices},
      Rule{"narrow_producer", narrow_producer},     Rule{"gather_as_slice", gather_as_slice},
      Rule{"scatter_as_concat", scatter_as_concat}, Rule{"absorb_padding", absorb_padding}};
  return kRules;
}

}  // namespace legato
