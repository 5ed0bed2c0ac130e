// Operators that cut tensors up, join them, or pick from them.
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

constexpr Index kMaxPieces = 1 << 16;
/// Past the end of any axis, yet safe to calculate with.
constexpr Index kFarthest = Index{1} << 40;

/// A slice's start or end as a position between `low` and `high`.
Dim position(Call& n, const Dim& given, const Dim& length, const Dim& low, const Dim& high) {
  // Exporters write INT32_MAX or INT64_MAX for "to the end", and their negatives for "from the start".
  if (!length.is_constant() && given.lowest() >= INT32_MAX) return high;
  if (given.highest() <= -INT32_MAX && (!length.is_constant() || given.highest() < -length.highest()))
    return min(low, high);
  const Dim bounded = clamp(given, -kFarthest, kFarthest);
  return clamp(bounded + length * n.negativity(bounded), low, high);
}

Value* slice(Call& n) {
  Value* x = n[0];
  const auto bounds = [&](std::string_view attribute, std::size_t input) {
    return n.has(3) ? n.sizes_of(input, product(n[3]->shape())) : n.list(attribute, input).value_or(Shape());
  };
  const Shape starts = bounds("starts", 1);
  const Shape ends = bounds("ends", 2);
  const Axes axes = n.axes(3, x->rank()).value_or(axis_range(0, static_cast<int>(starts.size())));
  const Extents steps = n.has(4) ? n.integers_of(4) : Extents(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "the starts, ends, axes and steps differ in number");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    require_axis(x->type, axes[i]);
    require(steps[i] != 0, "a step is zero");
    const Index step = std::clamp<Index>(steps[i], -kFarthest, kFarthest);
    const Dim length = x->dim(axes[i]);
    const Dim last = step > 0 ? length : length - 1;
    const Dim start = position(n, starts[i], length, 0, last);
    const Dim end = position(n, ends[i], length, step > 0 ? 0 : -1, last);
    const Dim span = step > 0 ? end - start : start - end;
    x = n.slice(x, axes[i], start, start == 0 && step == 1 ? end : max(ceil_div(span, std::abs(step)), 0), step);
  }
  return x;
}

Values pieces(Call& n, int axis, const Shape& lengths) {
  Values result;
  Dim start = 0;
  for (const Dim& length : lengths) {
    result.push_back(n.slice(n[0], axis, start, length));
    start = start + length;
  }
  require(may_equal(start, n[0]->dim(axis)), "the lengths {} do not add up to axis {} of {}", lengths, axis,
          n[0]->type);
  return result;
}

/// `count` pieces of `each`, the last one shorter if it has to be.
Shape equal_lengths(const Dim& total, const Dim& each, Index count) {
  require(count >= 0 && count <= kMaxPieces, "cannot split into {} pieces", count);
  Shape lengths(count, each);
  if (count > 0) lengths.back() = total - each * (count - 1);
  return lengths;
}

Values split(Call& n) {
  const int axis = n.axis(0, n[0]->rank());
  const Index count = n.integer("num_outputs", static_cast<Index>(n.output_count()));
  if (const auto lengths = n.list("split", 1)) return pieces(n, axis, *lengths);
  return pieces(n, axis, equal_lengths(n[0]->dim(axis), ceil_div(n[0]->dim(axis), count), count));
}

Item split_to_sequence(Call& n) {
  const int axis = n.axis(0, n[0]->rank());
  const bool keeps_axis = n.flag("keepdims", true) || n.has(1);
  if (n.has(1) && n[1]->rank() > 0) return {.sequence = pieces(n, axis, n.sizes_of(1))};
  const Dim each = n.has(1) ? n.size_of(1) : 1;
  Values parts = pieces(n, axis, equal_lengths(n[0]->dim(axis), each, n.fixed(ceil_div(n[0]->dim(axis), each))));
  for (Value*& piece : parts) piece = keeps_axis ? piece : n.remove_axis(piece, axis);
  return {.sequence = parts};
}

Value* concat_from_sequence(Call& n) {
  Values parts = n.sequence(0);
  require(!parts.empty(), "the sequence is empty");
  const bool stacks = n.flag("new_axis");
  const int axis = absolute_axis(n.get<Index>("axis"), parts.front()->rank() + (stacks ? 1 : 0));
  for (Value*& piece : parts) piece = stacks ? n.insert_axis(piece, axis) : piece;
  return n.concat(parts, axis);
}

Value* pad(Call& n) {
  Value* x = n[0];
  const auto mode = static_cast<op::Pad::Mode>(n.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const Shape amounts = n.list("pads", 1).value_or(Shape());
  const Axes axes = n.axes(3, x->rank()).value_or(axis_range(0, x->rank()));
  require(amounts.size() == 2 * axes.size(), "{} pads do not fit {} axes", amounts.size(), axes.size());
  Value* fill = n.has(2) ? n.reshape(n[2], {}) : n.scalar(x->dtype(), n.real("value", 0));
  const bool has_own_fill = mode == op::Pad::zeros && single_value(*fill) != 0.0;

  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const auto cut = [&](const Dim& amount) { return n.is_negative(amount) ? 0 - amount : Dim(0); };
    const Dim cut_before = cut(amounts[i]);
    const Dim cut_after = cut(amounts[i + axes.size()]);
    const Dim before = amounts[i] + cut_before;
    const Dim after = amounts[i + axes.size()] + cut_after;
    const auto cropped = [&] { return n.slice(x, axis, cut_before, x->dim(axis) - cut_before - cut_after); };
    // A cut may reach into a constant border; the other modes repeat only what is left.
    if (mode != op::Pad::zeros) x = cropped();
    const auto border = [&](const Dim& width) {
      Shape shape = x->shape();
      shape[axis] = width;
      return n.broadcast(fill, shape);
    };
    x = has_own_fill ? n.concat({border(before), x, border(after)}, axis) : n.pad(x, axis, before, after, mode);
    if (mode == op::Pad::zeros) x = cropped();
  }
  return x;
}

Value* gather_elements(Call& n) {
  require(n[0]->rank() == n[1]->rank(), "the ranks of {} and {} differ", n[0]->type, n[1]->type);
  const int axis = n.axis(0, n[0]->rank());
  Value* data = n[0];
  for (int other = 0; other < data->rank(); ++other)
    if (other != axis) data = n.slice(data, other, 0, n[1]->dim(other));
  return n.gather_along(data, n[1], axis);
}

/// One gather, from the indexed axes flattened into one.
Value* gather_nd(Call& n) {
  const Shape& shape = n[0]->shape();
  const Index batch = n.integer("batch_dims", 0);
  require(batch >= 0 && batch < n[1]->rank(), "{} does not have {} batch axes", n[1]->type, batch);
  const Index end = batch + n.fixed(n[1]->dim(-1));
  require(end > batch && end <= n[0]->rank(), "{} cannot index {}", n[1]->type, n[0]->type);
  Value* flat = nullptr;
  for (Index axis = batch; axis < end; ++axis) {
    // Looking an index up checks it against its own axis, and counts it from the front.
    Value* position = n.pick(n[1], -1, axis - batch);
    if (end - batch > 1) position = n.gather(n.iota(shape[axis]), position, 0);
    flat = flat ? n.add(n.mul(flat, n.scalar(DType::i64, shape[axis])), position) : position;
  }
  const Shape merged = joined(part(shape, 0, batch), {product(part(shape, batch, end))});
  return n.make(op::Gather(static_cast<int>(batch), static_cast<int>(batch)),
                {n.reshape(n[0], joined(merged, part(shape, end, shape.size()))), flat});
}

Value* center_crop_pad(Call& n) {
  Value* x = n[0];
  const Shape sizes = n.sizes_of(1);
  const Axes axes = n.axes(n.input_count(), x->rank()).value_or(axis_range(0, x->rank()));
  require(sizes.size() == axes.size(), "{} sizes do not fit {} axes", sizes.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim kept = min(x->dim(axes[i]), sizes[i]);
    const Dim missing = sizes[i] - kept;
    x = n.slice(x, axes[i], floor_div(x->dim(axes[i]) - kept, 2), kept);
    x = n.pad(x, axes[i], floor_div(missing, 2), missing - floor_div(missing, 2));
  }
  return x;
}

Value* reverse_sequence(Call& n) {
  const Index batch = n.integer("batch_axis", 1);
  const Index time = n.integer("time_axis", 0);
  require(n[0]->rank() >= 2 && (batch == 0 || batch == 1) && time == 1 - batch,
          "the batch and time axes must be the first two of {}", n[0]->type);
  Value* x = n.move_axis(n[0], static_cast<int>(batch), 0);
  Value* step = n.iota(x->dim(1));
  Value* length = n.along(n[1], 0, 2);
  Value* source = n.select(n.less(step, length), n.sub(n.sub(length, 1.0), step), step);
  return n.move_axis(n.make(op::Gather(1, 1), {x, source}), 0, static_cast<int>(batch));
}

Value* one_hot(Call& n) {
  const Dim depth = is_float(n[1]->dtype()) ? n.measure(n.cast(n.reshape(n[1], {}), DType::i64)) : n.size_of(1);
  Value* indices = n.cast(n[0], DType::i64);
  indices = n.select(n.less(indices, 0.0), n.add(indices, n.scalar(DType::i64, depth)), indices);
  const int rank = indices->rank() + 1;
  const int axis = n.axis(-1, rank);
  Value* is_hot = n.equal(n.insert_axis(indices, axis), n.along(n.iota(depth), axis, rank));
  return n.select(is_hot, n.pick(n[2], 0, 1), n.pick(n[2], 0, 0));
}

}  // namespace

void add_indexing(Table& table) {
  table["Slice"] = slice;
  table["Split"] = split;
  table["Concat"] = [](Call& n) { return n.concat(n.all_inputs(), absolute_axis(n.get<Index>("axis"), n[0]->rank())); };
  table["Pad"] = pad;
  table["Gather"] = [](Call& n) { return n.gather(n[0], n[1], n.axis(0, n[0]->rank())); };
  table["GatherElements"] = gather_elements;
  table["GatherND"] = gather_nd;
  table["CenterCropPad"] = center_crop_pad;
  table["ReverseSequence"] = reverse_sequence;
  table["OneHot"] = one_hot;
  table["SplitToSequence"] = split_to_sequence;
  table["ConcatFromSequence"] = concat_from_sequence;
}

}  // namespace legato::onnx
