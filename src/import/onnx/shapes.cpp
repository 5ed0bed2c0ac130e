// Operators that make tensors, measure them, or change their shapes.
#include "graph/elements.hpp"
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

Value* constant(Call& n) {
  if (const auto value = n.find<op::Stored>("value")) return n.make(*value);
  if (const auto value = n.find<float>("value_float")) return n.constant(Tensor::scalar(*value));
  if (const auto value = n.find<Index>("value_int")) return n.constant(Tensor::scalar(*value));
  if (const auto list = n.find<std::vector<float>>("value_floats"))
    return n.constant(Tensor::of(*list, {std::ssize(*list)}));
  if (const auto list = n.find<Extents>("value_ints")) return n.constant(Tensor::of(*list, {std::ssize(*list)}));
  fail("only dense numeric constants are supported");
}

Value* constant_of_shape(Call& n) {
  return n.broadcast(n.constant(n.find<op::Stored>("value").value_or(Tensor::scalar(0.0F)).read().reshaped({})),
                     n.sizes_of(0));
}

Value* range(Call& n) {
  const DType dtype = n[0]->dtype();
  const bool is_half = is_float(dtype) && size_of(dtype) == 2;
  const DType stashed = n.dtype("stash_type", DType::f32);
  const DType exact = is_half ? stashed : dtype;
  const auto operand = [&](std::size_t input, DType as) { return n.cast(n.reshape(n[input], {}), as); };
  Dim count;
  if (is_float(dtype)) {
    Value* steps = n.div(n.sub(operand(1, exact), operand(0, exact)), operand(2, exact));
    count = n.measure(n.cast(n.max(n.unary(op::Unary::ceil, steps), 0.0), DType::i64));
  } else {
    const Dim sign = 1 - n.negativity(n.size_of(2)) * 2;
    count = max(ceil_div((n.size_of(1) - n.size_of(0)) * sign, n.size_of(2) * sign), 0);
  }
  return n.cast(n.add(n.mul(n.iota(count, exact), operand(2, exact)), operand(0, exact)), dtype);
}

Value* eye_like(Call& n) {
  require(n[0]->rank() == 2, "{} is not a matrix", n[0]->type);
  Value* diagonal = n.sub(n.iota(n[0]->dim(1)), n.insert_axis(n.iota(n[0]->dim(0)), 1));
  return n.cast(n.equal(diagonal, static_cast<double>(n.integer("k", 0))), n.dtype("dtype", n[0]->dtype()));
}

Value* shape(Call& n) {
  const int rank = n[0]->rank();
  const auto position = [&](Index i) { return std::clamp<Index>(i < 0 ? i + rank : i, 0, rank); };
  const Index start = position(n.integer("start", 0));
  return n.sizes(part(n[0]->shape(), start, std::max(start, position(n.integer("end", rank)))));
}

/// In a file that was exported at one length, gives a shape's time axis the part of the one that is inferred.
void open_baked_time(Call& n, Shape& target, std::optional<std::size_t>& inferred) {
  const Assumptions& known = n.assumptions();
  const Shape& open = n[0]->shape();
  const auto time = std::ranges::find_if(open, [&](const Dim& dim) { return known.is_baked(dim); }) - open.begin();
  if (time == std::ssize(open) || !product(target).is_constant() || product(target) == 0) return;
  Shape given;
  for (const Dim& dim : open) {
    const auto exported = known.as_exported(dim);
    if (!exported) return;
    given.push_back(*exported);
  }
  Shape wanted = target;
  if (inferred) wanted[*inferred] = floor_div(product(given), product(target));

  // Time begins after the axes that hold what lies outside it, and perhaps after some of length 1.
  const Index outside = product(part(given, 0, time)).value();
  if (outside == 0) return;
  const auto boundary = [&](const Shape& shape) {
    Index first = 0;
    while (first < std::ssize(shape) && product(part(shape, 0, first)).value() < outside) ++first;
    Index last = first;
    while (last < std::ssize(shape) && shape[last] == 1) ++last;
    return std::pair(first, last);
  };
  const auto [first, last] = boundary(wanted);
  Index axis = product(part(wanted, 0, first)).value() > outside ? first - 1 : last;
  if (given[time] == 1) {
    if (inferred) return;
    const auto [own_first, own_last] = boundary(given);
    require(own_last - own_first == last - first,
            "it cannot stream: it was exported with one frame, which leaves in doubt where time is in {}", wanted);
    axis = first + time - own_first;
  }
  if (axis == std::ssize(wanted) || (inferred && wanted[axis] != given[time])) return;
  target = wanted;
  target[inferred.emplace(axis)] = 1;
}

Value* reshape(Call& n) {
  const bool zero_copies = !n.flag("allowzero");
  Shape target = n.sizes_of(1);
  std::optional<std::size_t> inferred;
  for (std::size_t i = 0; i < target.size(); ++i) {
    // An entry that is some axis's length is 0 only for an empty tensor; other symbols are asked about.
    const bool is_in_doubt = target[i].lowest() < 0 && !n.assumptions().is_late(target[i]);
    if (zero_copies && (target[i] == 0 || (is_in_doubt && !n.holds(1 - is_equal(target[i], 0))))) {
      target[i] = n[0]->dim(absolute_axis(static_cast<Index>(i), n[0]->rank()));
    } else if (n.is_negative(target[i])) {
      require(!inferred && may_equal(target[i], -1), "the shape {} is not valid", n.sizes_of(1));
      inferred = i;
      target[i] = 1;
    }
  }
  open_baked_time(n, target, inferred);
  if (inferred) target[*inferred] = floor_div(product(n[0]->shape()), product(target));
  return n.reshape(n[0], target);
}

Value* flatten(Call& n) {
  const std::span dims(n[0]->shape());
  const Index given = n.integer("axis", 1);
  const int axis = given == n[0]->rank() ? n[0]->rank() : absolute_axis(given, n[0]->rank());
  return n.reshape(n[0], {product(dims.first(axis)), product(dims.subspan(axis))});
}

Value* squeeze(Call& n) {
  Value* x = n[0];
  const auto axes = n.axes(1, x->rank());
  for (int axis = x->rank() - 1; axis >= 0; --axis)
    if (axes ? contains(*axes, axis) : n.holds(is_equal(x->dim(axis), 1))) x = n.remove_axis(x, axis);
  return x;
}

Value* unsqueeze(Call& n) {
  const int rank = n[0]->rank() + static_cast<int>(n.list("axes", 1).value_or(Shape()).size());
  Axes axes = n.axes(1, rank).value_or(Axes());
  std::ranges::sort(axes);
  Shape target = n[0]->shape();
  for (const int axis : axes) target.insert(target.begin() + axis, 1);
  return n.reshape(n[0], target);
}

Value* transpose(Call& n) {
  Axes order = axis_range(0, n[0]->rank());
  std::ranges::reverse(order);
  if (const auto given = n.find<Extents>("perm")) {
    order.clear();
    for (const Index axis : *given) order.push_back(absolute_axis(axis, n[0]->rank()));
  }
  return n.transpose(n[0], order);
}

Value* expand(Call& n) {
  const Shape given = n.sizes_of(1);
  Value* x = n.with_rank(n[0], std::max(n[0]->rank(), static_cast<int>(given.size())));
  return n.broadcast(x, broadcast(x->shape(), joined(Shape(x->rank() - given.size(), 1), given)));
}

Value* tile(Call& n) {
  Value* x = n[0];
  const Shape repeats = n.sizes_of(1);
  require(std::ssize(repeats) == x->rank(), "{} repeats do not fit {}", repeats.size(), x->type);
  for (int axis = 0; axis < x->rank(); ++axis) x = n.repeat(x, axis, repeats[axis], 1);
  return x;
}

Index block_size(Call& n) {
  require(n[0]->rank() == 4, "{} is not an image", n[0]->type);
  const auto size = n.get<Index>("blocksize");
  require(size > 0, "the block size {} is not positive", size);
  return size;
}

Value* depth_to_space(Call& n) {
  const Dim b = block_size(n);
  const Shape& s = n[0]->shape();
  const Dim channels = floor_div(s[1], b * b);
  Value* blocks = n.choice("mode", {"DCR", "CRD"}) == 0
                      ? n.transpose(n.reshape(n[0], {s[0], b, b, channels, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
                      : n.transpose(n.reshape(n[0], {s[0], channels, b, b, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return n.reshape(blocks, {s[0], channels, s[2] * b, s[3] * b});
}

Value* space_to_depth(Call& n) {
  const Dim b = block_size(n);
  const Shape& s = n[0]->shape();
  const Dim height = floor_div(s[2], b);
  const Dim width = floor_div(s[3], b);
  Value* blocks = n.transpose(n.reshape(n[0], {s[0], s[1], height, b, width, b}),
                              n.choice("mode", {"DCR", "CRD"}) == 0 ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4});
  return n.reshape(blocks, {s[0], s[1] * b * b, height, width});
}

Value* triangle(Call& n) {
  require(n[0]->rank() >= 2, "{} is not a matrix", n[0]->type);
  Value* diagonal = n.insert_axis(n.iota(n[0]->dim(-2)), 1);
  if (n.has(1)) diagonal = n.add(diagonal, n[1]);
  Value* column = n.iota(n[0]->dim(-1));
  return n.select(n.flag("upper", true) ? n.less(column, diagonal) : n.less(diagonal, column), 0.0, n[0]);
}

}  // namespace

void add_shapes(Table& table) {
  table["Constant"] = constant;
  table["ConstantOfShape"] = constant_of_shape;
  table["Range"] = range;
  table["EyeLike"] = eye_like;
  table["Shape"] = shape;
  table["Size"] = [](Call& n) { return n.scalar(DType::i64, product(n[0]->shape())); };
  table["Reshape"] = reshape;
  table["Flatten"] = flatten;
  table["Squeeze"] = squeeze;
  table["Unsqueeze"] = unsqueeze;
  table["Transpose"] = transpose;
  table["Expand"] = expand;
  table["Tile"] = tile;
  table["DepthToSpace"] = depth_to_space;
  table["SpaceToDepth"] = space_to_depth;
  table["Trilu"] = triangle;
}

}  // namespace legato::onnx
