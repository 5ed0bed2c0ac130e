// Layers that cut tensors up, join them, or add borders.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

/// The slice of `x` that the inputs from `first` on describe: starts, ends, steps and perhaps axes.
Value* sliced(Call& n, Value* x, std::size_t first) {
  return via(n, "Slice", {x, n[first], n[first + 1], optional_input(n, first + 3), n[first + 2]});
}

Value* slice_scatter(Call& n) {
  Value* positions = sliced(n, n.reshape(n.iota(product(n[0]->shape())), n[0]->shape()), 2);
  return n.reshape(n.scatter(n.flattened(n[0]), positions, n[1]), n[0]->shape());
}

/// A list of zeros and ones, which may stop short.
class Mask {
 public:
  Mask(Call& n, std::string_view attribute) : entries_(n.find<Extents>(attribute).value_or(Extents())) {
    require(std::ranges::all_of(entries_, [](Index entry) { return entry == 0 || entry == 1; }),
            "the {} {} is not a list of zeros and ones", attribute, entries_);
  }
  bool operator[](std::size_t i) const { return i < entries_.size() && entries_[i] == 1; }

 private:
  Extents entries_;
};

Value* strided_slice(Call& n) {
  const Shape begins = n.sizes_of(1);
  const Shape ends = n.sizes_of(2);
  const Extents steps = n.has(3) ? n.integers_of(3) : Extents(begins.size(), 1);
  require(ends.size() == begins.size() && steps.size() == begins.size(),
          "the begins, ends and strides differ in number");
  const Mask from_start(n, "begin_mask");
  const Mask to_end(n, "end_mask");
  const Mask inserts(n, "new_axis_mask");
  const Mask shrinks(n, "shrink_axis_mask");
  const Mask skips(n, "ellipsis_mask");

  Value* x = n[0];
  int axis = 0;
  for (std::size_t i = 0; i < begins.size(); ++i) {
    if (skips[i]) {
      int rest = 0;
      for (std::size_t later = i + 1; later < begins.size(); ++later) {
        require(!skips[later], "there is more than one ellipsis");
        rest += inserts[later] ? 0 : 1;
      }
      axis = std::max(axis, x->rank() - rest);
    } else if (inserts[i]) {
      x = n.insert_axis(x, axis++);
    } else if (shrinks[i]) {
      require_axis(x->type, axis);
      x = n.pick(x, axis, from_start[i] ? 0 : begins[i] + x->dim(axis) * n.negativity(begins[i]));
    } else {
      const Index far = steps[i] > 0 ? INT64_MAX : -INT64_MAX;
      const Dim first = steps[i] > 0 ? 0 : -1;
      x = via(n, "Slice",
              {x, n.sizes({from_start[i] ? first : begins[i]}), n.sizes({to_end[i] ? far : ends[i]}),
               integer_list(n, {axis++}), integer_list(n, {steps[i]})});
    }
  }
  return x;
}

Values split(Call& n) {
  const int axis = axis_input(n, 1, n[0]->rank());
  const Index count = positive(n, "num_splits");
  require(may_equal(floor_div(n[0]->dim(axis), count) * count, n[0]->dim(axis)),
          "axis {} of {} does not divide into {} pieces", axis, n[0]->type, count);
  return n.as_onnx("Split", {n[0]}, {{"axis", Index{axis}}, {"num_outputs", count}});
}

Values variadic_split(Call& n) {
  const int axis = axis_input(n, 1, n[0]->rank());
  Shape lengths = n.sizes_of(2);
  if (const auto rest = std::ranges::find(lengths, Dim(-1)); rest != lengths.end())
    *rest = n[0]->dim(axis) - std::accumulate(lengths.begin(), lengths.end(), Dim(1));
  return n.as_onnx("Split", {n[0], n.sizes(lengths)}, {{"axis", Index{axis}}});
}

/// Negative amounts cut into the result, so a border may repeat elements that are themselves cut off.
Value* pad(Call& n) {
  enum Mode : std::uint8_t { constant, edge, reflect, symmetric };
  const std::size_t mode = n.choice("pad_mode", {"constant", "edge", "reflect", "symmetric"});
  const Shape before = n.sizes_of(1);
  const Shape after = n.sizes_of(2);
  Value* x = n[0];
  require(std::ssize(before) == x->rank() && std::ssize(after) == x->rank(), "the pads {} and {} do not fit {}", before,
          after, x->type);
  Value* fill = n.has(3) ? n.cast(n[3], x->dtype()) : nullptr;
  if (mode == constant) return via(n, "Pad", {x, n.sizes(joined(before, after)), fill});
  for (int axis = 0; axis < x->rank(); ++axis) {
    const Dim length = x->dim(axis);
    const Dim front = n.is_negative(before[axis]) ? 0 : before[axis];
    const Dim back = n.is_negative(after[axis]) ? 0 : after[axis];
    if (mode == symmetric) {
      Value* mirror = n.reverse(x, axis);
      x = n.concat({n.slice(mirror, axis, length - front, front), x, n.slice(mirror, axis, 0, back)}, axis);
    } else {
      x = n.pad(x, axis, front, back, mode == edge ? op::Pad::edge : op::Pad::reflect);
    }
    x = n.slice(x, axis, front - before[axis], length + before[axis] + after[axis]);
  }
  return x;
}

Value* reverse(Call& n) {
  Value* x = n[0];
  const bool is_mask = n.choice("mode", {"index", "mask"}) == 1;
  const Extents mask = is_mask ? n.integers_of(1) : Extents();
  require(!is_mask || std::ssize(mask) == x->rank(), "the mask {} does not fit {}", mask, x->type);
  for (const int axis : is_mask ? axis_range(0, x->rank()) : axis_set(n, 1, x->rank()))
    if (!is_mask || mask[axis] != 0) x = n.reverse(x, axis);
  return x;
}

Value* roll(Call& n) {
  Value* x = n[0];
  const Shape shifts = n.sizes_of(1);
  const Extents axes = n.integers_of(2);
  require(shifts.size() == 1 || shifts.size() == axes.size(), "{} shifts do not fit {} axes", shifts.size(),
          axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = absolute_axis(axes[i], x->rank());
    const Dim length = x->dim(axis);
    const Dim& shift = shifts[i % shifts.size()];
    const Dim moved = min(shift - floor_div(shift, max(length, 1)) * max(length, 1), length);
    x = n.concat({n.slice(x, axis, length - moved, moved), n.slice(x, axis, 0, length - moved)}, axis);
  }
  return x;
}

}  // namespace

void add_slicing(Table& table) {
  table["openvino.Slice"] = [](Call& n) { return sliced(n, n[0], 1); };
  table["openvino.SliceScatter"] = slice_scatter;
  table["openvino.StridedSlice"] = strided_slice;
  table["openvino.Split"] = split;
  table["openvino.VariadicSplit"] = variadic_split;
  table["openvino.Concat"] = [](Call& n) { return n.apply("Concat", n.all_inputs()); };
  table["openvino.Pad"] = pad;
  table["openvino.Reverse"] = reverse;
  table["openvino.Roll"] = roll;
}

}  // namespace legato::openvino
