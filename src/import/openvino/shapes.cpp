// Layers that make tensors, measure them, or change their shapes.
#include <cmath>

#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

Value* squeeze(Call& n) {
  const bool may_skip = n.flag("allow_axis_skip");
  const Axes axes = n.has(1) ? axis_set(n, 1, std::max(n[0]->rank(), 1)) : Axes();
  if (axes.empty()) return via(n, "Squeeze", {n[0]});
  Value* x = n[0];
  for (int axis = x->rank() - 1; axis >= 0; --axis) {
    if (!contains(axes, axis) || !may_equal(x->dim(axis), 1)) continue;
    if (!may_skip || n.holds(is_equal(x->dim(axis), 1))) x = n.remove_axis(x, axis);
  }
  return x;
}

Value* transpose(Call& n) {
  const Extents order = n.integers_of(1);
  return via(n, "Transpose", {n[0]}, order.empty() ? Attributes() : Attributes{{"perm", order}});
}

Value* broadcast_layer(Call& n) {
  enum Mode : std::uint8_t { numpy, bidirectional, paddle };
  const std::size_t mode = n.choice("mode", {"numpy", "bidirectional", "pdpd", "explicit", "none"});
  require(n.has(2) || mode <= paddle, "the explicit mode needs the axes as a third input");
  if (mode == bidirectional) return via(n, "Expand", {n[0], n[1]});
  const Shape target = n.sizes_of(1);
  if (mode == numpy) return n.broadcast(n[0], target);
  require(mode != paddle, "the pdpd mode is not supported");

  const Extents places = n.integers_of(2);
  require(
      std::ssize(places) == n[0]->rank() && std::ranges::adjacent_find(places, std::greater_equal()) == places.end(),
      "the axes {} do not place {} in ascending order", places, n[0]->type);
  Shape spread(target.size(), 1);
  for (int axis = 0; axis < n[0]->rank(); ++axis)
    spread[absolute_axis(places[axis], static_cast<int>(target.size()))] = n[0]->dim(axis);
  return n.broadcast(n.reshape(n[0], spread), target);
}

Value* tile(Call& n) {
  const Shape repeats = n.sizes_of(1);
  Value* x = n.with_rank(n[0], std::max(n[0]->rank(), static_cast<int>(repeats.size())));
  return via(n, "Tile", {x, n.sizes(joined(Shape(x->rank() - repeats.size(), 1), repeats))});
}

/// The integers that a value is known to hold, or null. Converters pass lengths through reals.
Value* as_integers(Call& n, Value* x) {
  if (x->made_by<op::Cast>() && is_integer(x->input(0)->dtype())) x = x->input(0);
  const auto number = single_value(*x);
  const bool is_whole = number && *number == std::floor(*number) && std::abs(*number) <= kMaxOpenAxis;
  return is_integer(x->dtype()) || is_whole ? n.cast(x, DType::i64) : nullptr;
}

Value* range(Call& n) {
  const DType dtype = element_type(n, "output_type", n[0]->dtype());
  Values bounds{n[0], n[1], n[2]};
  const bool is_whole = std::ranges::all_of(bounds, [&](Value* x) { return as_integers(n, x) != nullptr; });
  for (Value*& bound : bounds)
    bound = is_whole ? as_integers(n, bound) : n.cast(bound, is_float(dtype) ? dtype : DType::i64);
  return n.cast(via(n, "Range", bounds), dtype);
}

Value* eye(Call& n) {
  const Shape matrix{n.size_of(0), n.size_of(1)};
  Value* diagonal = n.sub(n.iota(matrix[1]), n.insert_axis(n.iota(matrix[0]), 1));
  Value* ones = n.equal(diagonal, n.cast(n.reshape(n[2], {}), DType::i64));
  return n.broadcast(n.cast(ones, element_type(n, "output_type", DType::f32)),
                     joined(n.has(3) ? n.sizes_of(3) : Shape(), matrix));
}

Value* random_uniform(Call& n) {
  n.ignore({"alignment"});  // It names the framework whose sequence to imitate, and none is.
  const DType dtype = element_type(n, "output_type", n[1]->dtype());
  const auto seed_part = [&](std::string_view attribute) {
    const std::string text = n.text(attribute, "0");  // It may be past the range of a signed integer.
    return text == "0" ? 0 : std::hash<std::string>()(std::string(attribute) + text);
  };
  std::optional<std::uint64_t> seed = seed_part("global_seed") ^ seed_part("op_seed");
  if (seed == 0U) seed.reset();
  const DType exact = is_float(dtype) && dtype != DType::f64 ? DType::f32 : DType::f64;
  const auto bound = [&](std::size_t input) { return n.cast(n.reshape(n[input], {}), exact); };
  Value* drawn = n.add(n.mul(n.make(op::Random({exact, n.sizes_of(0)}, seed)), n.sub(bound(2), bound(1))), bound(1));
  return n.cast(is_float(dtype) ? drawn : n.unary(op::Unary::floor, drawn), dtype);
}

}  // namespace

void add_shapes(Table& table) {
  table["openvino.ShapeOf"] = [](Call& n) {
    return n.cast(n.sizes(n[0]->shape()), element_type(n, "output_type", DType::i64));
  };
  table["openvino.Reshape"] = [](Call& n) {
    return via(n, "Reshape", {n[0], n[1]}, {{"allowzero", 1 - passed_flag(n, "special_zero")}});
  };
  table["openvino.Squeeze"] = squeeze;
  table["openvino.Unsqueeze"] = [](Call& n) { return via(n, "Unsqueeze", {n[0], n[1]}); };
  table["openvino.Transpose"] = transpose;
  table["openvino.Broadcast"] = broadcast_layer;
  table["openvino.Tile"] = tile;
  table["openvino.Range"] = range;
  table["openvino.Eye"] = eye;
  table["openvino.RandomUniform"] = random_uniform;
}

}  // namespace legato::openvino
