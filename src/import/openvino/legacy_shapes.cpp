// The legacy layers that only move elements.
#include "import/openvino/legacy_shapes.hpp"

#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

/// Legacy files often hold sizes and indices as reals.
Value* integers(Call& n, std::size_t input) { return n.cast(n[input], DType::i64); }

/// For a layer that keeps the order of the elements.
template <Value* (*by_attributes)(Call&)>
Value* reshaping(Call& n) {
  n.ignore({"dim", "axis", "end_axis", "num_axes"});
  const auto stated = stated_shape(n);
  return stated ? n.reshape(n[0], *stated) : by_attributes(n);
}

Value* flatten(Call& n) {
  const Shape& shape = n[0]->shape();
  const int first = n.axis(0, n[0]->rank());
  const int end = std::max(absolute_axis(n.integer("end_axis", -1), n[0]->rank()), first) + 1;
  return n.reshape(
      n[0], joined(joined(part(shape, 0, first), {product(part(shape, first, end))}), part(shape, end, shape.size())));
}

Value* reshape(Call& n) {
  require(n.integer("axis", 0) == 0 && n.integer("num_axes", -1) == -1,
          "with axis or num_axes, its input must keep the file's shape");
  return via(n, "Reshape", {n[0], n.has(1) ? integers(n, 1) : integer_list(n, n.get<Extents>("dim"))});
}

Value* squeeze(Call& n) { return via(n, "Squeeze", {n[0], n.flattened(integers(n, 1))}); }
Value* unsqueeze(Call& n) { return via(n, "Unsqueeze", {n[0], n.flattened(integers(n, 1))}); }

Value* crop(Call& n) {
  const auto axes = n.get<Extents>("axis");
  const Extents starts = per_axis(n, n.find<Extents>("crop_begin") ? "crop_begin" : "offset", axes.size(), 0);
  const Extents lengths = per_axis(n, "dim", axes.size(), -1);
  const Extents removed = per_axis(n, "crop_end", axes.size(), -1);
  const auto stated = stated_shape(n);
  const Shape like = n.has(1) ? n[1]->shape() : stated.value_or(Shape());
  Value* x = n[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = absolute_axis(axes[i], x->rank());
    require(lengths[i] >= 0 || removed[i] >= 0 || std::ssize(like) == x->rank(), "nothing says how much it keeps");
    const Dim kept = lengths[i] >= 0   ? lengths[i]
                     : removed[i] >= 0 ? x->dim(axis) - starts[i] - removed[i]
                                       : like[axis];
    x = n.slice(x, axis, starts[i], kept);
  }
  return x;
}

Values split(Call& n) {
  n.ignore({"num_split", "num_splits", "out_sizes", "slice_point", "slice_dim"});  // The ports tell the lengths.
  return n.as_onnx("Split", {n[0], integer_list(n, n.get<Extents>("lengths"))}, {{"axis", n.integer("axis", 1)}},
                   n.get<Extents>("lengths").size());
}

Value* pad(Call& n) {
  const auto amounts = [&](const char* side) { return integer_list(n, per_axis(n, side, n[0]->rank(), 0)); };
  Value* fill = n.scalar(n[0]->dtype(), n.real("pad_value", 0));
  return n.apply("openvino.Pad", {n[0], amounts("pads_begin"), amounts("pads_end"), fill});
}

Value* strided_slice(Call& n) {
  Attributes masks;
  for (const std::string name : {"begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask", "ellipsis_mask"}) {
    Extents mask = n.find<Extents>(name).value_or(Extents());
    if (name == "begin_mask" || name == "end_mask")  // Here 1 means that the bound counts.
      for (Index& entry : mask) entry = entry == 0 ? 1 : 0;
    masks[name] = mask;
  }
  return via(n, "openvino.StridedSlice", {n[0], integers(n, 1), integers(n, 2), n.has(3) ? integers(n, 3) : nullptr},
             masks);
}

}  // namespace

std::optional<Shape> stated_shape(Call& n) {
  const auto inputs = n.find<Extents>("input_sizes");
  const auto output = n.find<Extents>("output_shape");
  if (!inputs || !output) return {};
  Shape sizes;  // Blobs have no ports, and come last.
  for (std::size_t i = 0; i == 0 || (n.has(i) && sizes.size() < inputs->size()); ++i)
    sizes = joined(sizes, n[i]->shape());
  if (sizes != Shape(inputs->begin(), inputs->end())) return {};
  return Shape(output->begin(), output->end());
}

onnx::Translation bound_to_ports(onnx::Translation translate) {
  return [translate = std::move(translate)](Call& n) {
    Results results = translate(n);
    if (const auto stated = stated_shape(n); stated && !results.empty()) {
      Value*& y = results.front().tensor;
      require(may_equal(product(y->shape()), product(*stated)), "it gives {}, but its output port has the shape {}",
              y->type, *stated);
      y = n.reshape(y, *stated);
    }
    return results;
  };
}

void add_legacy_shapes(Table& table) {
  table["legacy.Reshape"] = reshaping<reshape>;
  table["legacy.Flatten"] = reshaping<flatten>;
  table["legacy.Squeeze"] = reshaping<squeeze>;
  table["legacy.Unsqueeze"] = reshaping<unsqueeze>;
  table["legacy.Crop"] = crop;
  table["legacy.Split"] = table["legacy.Slice"] = split;
  table["legacy.Pad"] = pad;
  table["legacy.StridedSlice"] = strided_slice;
  table["legacy.Copy"] = [](Call& n) { return n[0]; };
  table["legacy.Concat"] = [](Call& n) { return n.apply("Concat", n.all_inputs(), {{"axis", Index{1}}}); };
  table["legacy.Permute"] = [](Call& n) { return via(n, "Transpose", {n[0]}, {{"perm", n.get<Extents>("order")}}); };
  table["legacy.Tile"] = [](Call& n) { return n.repeat(n[0], n.axis(1, n[0]->rank()), positive(n, "tiles"), 1); };
  table["legacy.Gather"] = [](Call& n) { return n.gather(n[0], integers(n, 1), n.axis(0, n[0]->rank())); };
  table["legacy.Broadcast"] = [](Call& n) { return via(n, "Expand", {n[0], integers(n, 1)}); };
}

}  // namespace legato::openvino
