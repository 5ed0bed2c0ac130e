// Which parts of its inputs a node needs for a part of its result.
#include "devices/cpu/bands.hpp"

namespace legato::cpu {
namespace {

/// Unlike `reach`, this has numbers to go by.
Reach reach_of(const Link& link, std::size_t input, int axis) {
  const Op& op = link.bound->op;
  if (op_as<op::Reshape>(op)) {
    const Extents from = link.types[0].extents();
    const Index outside = element_count(part(link.extents, 0, axis));
    for (int own = 0; own < std::ssize(from); ++own)
      if (from[own] == link.extents[axis] && element_count(part(from, 0, own)) == outside) return {Reach::point, own};
    return {};
  }
  if (op_as<op::Broadcast>(op)) return {link.types[0].shape[axis] == 1 ? Reach::none : Reach::point, axis};
  if (const auto* slice = op_as<op::Slice>(op)) return {axis == slice->axis ? Reach::all : Reach::point, axis};
  // Weights are packed whole, and pooling fills its vectors with channels.
  if (const auto* pool = op_as<op::Pool>(op); pool && axis == pool->channel_axis(link.types[0].rank())) return {};
  if (op_as<op::MatMul>(op) && axis + 1 == std::ssize(link.extents)) return {};
  const Reach found = reach(op, link.types, input, axis);
  const bool has_weights = op_as<op::MatMul>(op) || op_as<op::Conv>(op);
  return has_weights && input == 1 && found.kind != Reach::none &&
                 (op_as<op::Conv>(op) || link.inputs[1]->is_constant())
             ? Reach{}
             : found;
}

}  // namespace

void Box::include(const Box& other) {
  for (std::size_t axis = 0; axis < origin.size(); ++axis) {
    const Index end = std::max(origin[axis] + extents[axis], other.origin[axis] + other.extents[axis]);
    origin[axis] = std::min(origin[axis], other.origin[axis]);
    extents[axis] = end - origin[axis];
  }
}

std::optional<std::vector<Box>> Link::needs(const Box& box) const {
  std::vector<Box> boxes;
  for (std::size_t i = 0; i < types.size(); ++i) {
    Box& need = boxes.emplace_back(Box{PerAxis(types[i].shape.size()), types[i].extents()});
    for (int axis = 0; axis < std::ssize(extents); ++axis) {
      if (box.extents[axis] == extents[axis]) continue;
      const Reach found = reach_of(*this, i, axis);
      if (found.kind == Reach::all) return {};
      if (found.kind == Reach::none) continue;
      Range range{box.origin[axis], box.origin[axis] + box.extents[axis]};
      if (found.kind == Reach::window) {
        const std::vector<op::Window>& windows = op_as<op::Windowed>(bound->op)->windows;
        const op::Window& window = windows[windows.size() - (extents.size() - axis)];
        const Index length = need.extents[axis];
        range.begin = std::clamp<Index>(range.begin * window.stride - window.before.value(), 0, length - 1);
        range.end = std::clamp<Index>((range.end - 1) * window.stride - window.before.value() + window.span(),
                                      range.begin + 1, length);
      }
      need.origin[found.axis] = range.begin;
      need.extents[found.axis] = range.size();
    }
  }
  boxes.resize(inputs.size(), box);
  return boxes;
}

Op Link::narrowed(const Box& box, const Box& first_input) const {
  Op op = bound->op;
  auto* windowed = op_as<op::Windowed>(op);
  for (int axis = 0; windowed != nullptr && axis < std::ssize(extents); ++axis) {
    op::Window* window = windowed->window_along(static_cast<int>(extents.size()), axis);
    if (window == nullptr) continue;
    window->before = window->before + first_input.origin[axis] - box.origin[axis] * window->stride;
    window->count = box.extents[axis];
  }
  return op;
}

}  // namespace legato::cpu
