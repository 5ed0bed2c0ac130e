#include "plan/view.hpp"

namespace legato {
namespace {

/// Axes before and after a reshape that hold the same elements.
struct AxisGroup {
  int from_begin, from_end, to_begin, to_end;
};

/// The smallest such groups. Axes of length 1 between them belong to none.
std::vector<AxisGroup> group_axes(const PerAxis& from, const PerAxis& to) {
  std::vector<AxisGroup> groups;
  groups.reserve(from.size());
  for (int i = 0, j = 0; i < std::ssize(from);) {
    if (from[i] == 1) {
      ++i;
      continue;
    }
    while (to[j] == 1) ++j;
    AxisGroup group{i, i, j, j};
    for (Index a = from[i++], b = to[j++]; a != b;) {
      if (a < b) a *= from[i++];
      else b *= to[j++];
    }
    group.from_end = i;
    group.to_end = j;
    groups.push_back(group);
  }
  return groups;
}

/// Positions start, start + step, ... along a group's flattened axes, `stride` apart in memory.
struct Run {
  Index start = 0, count = 1, step = 1, stride = 0;
};

std::optional<Run> flatten(const Mosaic::Piece& piece, const PerAxis& whole, const AxisGroup& group) {
  Run run;
  Index weight = 1;
  for (int axis = group.from_end - 1; axis >= group.from_begin; weight *= whole[axis--]) {
    run.start += piece.origin[axis] * weight;
    if (piece.view.extents[axis] == 1) continue;
    if (run.count == 1) {
      run.step = weight;
      run.stride = piece.view.strides[axis];
    } else if (weight != run.step * run.count || piece.view.strides[axis] != run.stride * run.count) {
      return {};
    }
    run.count *= piece.view.extents[axis];
  }
  return run;
}

/// Lays a run out as a box over the group's new axes, if it is one.
bool unflatten(Run run, const PerAxis& whole, const AxisGroup& group, Mosaic::Piece& piece) {
  for (int axis = group.to_end - 1; axis >= group.to_begin; --axis) {
    const Index length = whole[axis];
    const Index origin = piece.origin[axis] = run.start % length;
    run.start /= length;
    if (run.count == 1) continue;
    if (run.step > 1) {
      if (run.step % length != 0) return false;
      run.step /= length;
      continue;
    }
    const Index taken = std::min(run.count, length);
    if (origin + taken > length || run.count % taken != 0) return false;
    piece.view.extents[axis] = taken;
    piece.view.strides[axis] = run.stride;
    run.stride *= taken;
    run.count /= taken;
  }
  return true;
}

/// Lengthens a piece by the next, if that is what follows it in its buffer.
bool join_if_even(Mosaic::Piece& piece, const Mosaic::Piece& next, int axis) {
  View whole = piece.view;
  const Index length = whole.extents[axis];
  if (length == 1) whole.strides[axis] = next.view.offset - whole.offset;
  PerAxis origin;
  for (const Index own : piece.origin) origin.push_back(own + (std::ssize(origin) == axis ? length : 0));
  if (origin != next.origin || !whole.sliced(axis, length, next.view.extents[axis]).same_as(next.view)) return false;
  whole.extents[axis] += next.view.extents[axis];
  piece.view = whole;
  return true;
}

Index floor_quotient(Index a, Index b) { return floor_div(a, b).value(); }

}  // namespace

View View::dense(int buffer, const PerAxis& extents, const Axes& order) {
  View view{buffer, 0, extents, PerAxis(extents.size())};
  Index stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= extents[*axis++]) view.strides[*axis] = stride;
  return view;
}

Index View::footprint() const {
  Index count = 1;
  for (int axis = 0; axis < rank(); ++axis) count *= strides[axis] == 0 ? 1 : extents[axis];
  return count;
}

std::pair<Index, Index> View::range() const {
  std::pair ends{offset, offset};
  for (int axis = 0; axis < rank(); ++axis)
    (strides[axis] < 0 ? ends.first : ends.second) += (extents[axis] - 1) * strides[axis];
  return ends;
}

bool View::is_dense() const {
  Index expected = 1;
  for (int axis = rank() - 1; axis >= 0; expected *= extents[axis--])
    if (extents[axis] > 1 && strides[axis] != expected) return false;
  return true;
}

Axes View::order() const {
  const auto distance = [&](int axis) {
    return extents[axis] == 1 || strides[axis] == 0 ? INT64_MAX : std::abs(strides[axis]);
  };
  Axes axes = axis_range(0, rank());
  std::ranges::sort(axes, [&](int a, int b) { return std::pair(distance(b), a) < std::pair(distance(a), b); });
  return axes;
}

View View::sliced(int axis, Index start, Index count, Index step) const {
  View view = *this;
  view.offset += start * strides[axis];
  view.extents[axis] = count;
  if (count > 1) view.strides[axis] *= step;
  return view;
}

View View::broadcast(const PerAxis& to) const {
  View view{buffer, offset, to, strides};
  for (int axis = 0; axis < rank(); ++axis)
    if (extents[axis] == 1) view.strides[axis] = 0;
  return view;
}

std::optional<View> View::reshaped(const PerAxis& to) const {
  if (to == extents) return *this;
  auto mosaic = Mosaic(*this).reshaped(to);
  if (!mosaic) return {};
  return mosaic->is_whole() ? std::move(mosaic->pieces.front().view) : View{buffer, offset, to, PerAxis(to.size())};
}

View View::refined(const PerAxis& to) const {
  auto view = reshaped(to);
  if (!view) fail("internal error: a view of {} cannot be seen as {}", extents.vector(), to.vector());
  return *view;
}

bool View::same_as(const View& other) const {
  if (buffer != other.buffer || offset != other.offset || extents != other.extents) return false;
  for (int axis = 0; axis < rank(); ++axis)
    if (extents[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  return true;
}

Mosaic::Mosaic(const View& whole) : extents(whole.extents) {
  if (whole.size() > 0) pieces.push_back({PerAxis(extents.size()), whole});
}

Axes Mosaic::order() const {
  if (pieces.empty()) return axis_range(0, static_cast<int>(extents.size()));
  return std::ranges::max_element(pieces, {}, [](const Piece& piece) { return piece.view.footprint(); })->view.order();
}

Mosaic Mosaic::transposed(const Axes& order) const {
  Mosaic result;
  result.extents = permuted(extents, order);
  for (const Piece& piece : pieces)
    result.pieces.push_back({permuted(piece.origin, order), piece.view.transposed(order)});
  return result;
}

Mosaic Mosaic::sliced(int axis, Index start, Index count, Index step) const {
  Mosaic result;
  result.extents = extents;
  result.extents[axis] = count;
  for (const Piece& piece : pieces) {
    // Which i have low <= i * |step| <= high, measured from the start in the direction of travel.
    const Index near = piece.origin[axis] - start;
    const Index far = near + piece.view.extents[axis] - 1;
    const Index first = std::max<Index>(0, -floor_quotient(step > 0 ? -near : far, std::abs(step)));
    const Index last = std::min(count - 1, floor_quotient(step > 0 ? far : -near, std::abs(step)));
    if (first > last) continue;
    result.pieces.push_back({piece.origin, piece.view.sliced(axis, first * step - near, last - first + 1, step)});
    result.pieces.back().origin[axis] = first;
  }
  return result;
}

Mosaic Mosaic::broadcast(const PerAxis& to) const {
  Mosaic result;
  result.extents = to;
  if (element_count(to) == 0) return result;
  for (const Piece& piece : pieces) {
    PerAxis stretched = piece.view.extents;
    for (std::size_t axis = 0; axis < to.size(); ++axis)
      if (extents[axis] == 1) stretched[axis] = to[axis];
    result.pieces.push_back({piece.origin, piece.view.broadcast(stretched)});
  }
  return result;
}

std::optional<Mosaic> Mosaic::reshaped(const PerAxis& to) const {
  Mosaic result;
  result.extents = to;
  if (pieces.empty()) return result;
  const std::vector<AxisGroup> groups = group_axes(extents, to);
  for (const Piece& piece : pieces) {
    Piece moved{PerAxis(to.size()), {piece.view.buffer, piece.view.offset, PerAxis(to.size(), 1), PerAxis(to.size())}};
    for (const AxisGroup& group : groups) {
      const auto run = flatten(piece, extents, group);
      if (!run || !unflatten(*run, to, group, moved)) return {};
    }
    result.pieces.push_back(std::move(moved));
  }
  return result;
}

Axes Mosaic::order_for_reshape(const PerAxis& to) const {
  // Each group stays together, in the place of its innermost member.
  Axes place = inverse(order());
  for (const AxisGroup& group : group_axes(extents, to)) {
    const auto members = std::span(place).subspan(group.from_begin, group.from_end - group.from_begin);
    std::ranges::fill(members, Axes::value_type(std::ranges::max(members)));
  }
  Axes axes = axis_range(0, static_cast<int>(extents.size()));
  std::ranges::sort(axes, {}, [&](int axis) { return std::pair(place[axis], axis); });
  return axes;
}

void Mosaic::append(const Mosaic& next, int axis) {
  const std::size_t own = pieces.size();
  for (const Piece& piece : next.pieces) pieces.emplace_back(piece).origin[axis] += extents[axis];
  if (own > 0 && pieces.size() == own + 1 && join_if_even(pieces[own - 1], pieces.back(), axis)) pieces.pop_back();
  extents[axis] += next.extents[axis];
}

}  // namespace legato
