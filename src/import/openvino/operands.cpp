#include "import/openvino/operands.hpp"

#include "import/openvino/constants.hpp"

namespace legato::openvino {

DType element_type(Call& n, std::string_view attribute, DType absent) {
  const auto name = n.find<std::string>(attribute);
  if (!name) return absent;
  const auto precision = find_precision(*name);
  if (!precision || precision->bits < 8) fail("{} '{}' is not supported", attribute, *name);
  return precision->dtype;
}

Index positive(Call& n, std::string_view attribute, std::optional<Index> absent) {
  const Index value = absent ? n.integer(attribute, *absent) : n.get<Index>(attribute);
  require(value > 0 && value <= kMaxOpenAxis, "{} cannot be {}", attribute, value);
  return value;
}

Extents per_axis(Call& n, std::string_view attribute, std::size_t count, Index absent) {
  Extents values = n.find<Extents>(attribute).value_or(Extents());
  if (values.empty()) values.assign(count, absent);
  const auto is_in_range = [](Index value) { return value >= -kMaxOpenAxis && value <= kMaxOpenAxis; };
  require(values.size() == count && std::ranges::all_of(values, is_in_range), "the {} {} do not fit {} axes", attribute,
          values, count);
  return values;
}

Axes axis_set(Call& n, std::size_t input, int rank) {
  std::set<int> axes;
  for (const Index axis : n.integers_of(input)) axes.insert(absolute_axis(axis, rank));
  return {axes.begin(), axes.end()};
}

int axis_input(Call& n, std::size_t input, int rank) { return absolute_axis(n.integer_of(input), rank); }

void require_rank(const Value* x, int rank) { require(x->rank() == rank, "{} is not of rank {}", x->type, rank); }

Value* integer_list(Builder& b, const Extents& values) { return b.constant(Tensor::of(values, {std::ssize(values)})); }

Value* real_list(Builder& b, const std::vector<float>& values) {
  return b.constant(Tensor::of(values, {std::ssize(values)}));
}

// Adding a half first would carry the number just below a half over it.
Value* rounded_away(Builder& b, Value* x) {
  Value* size = b.unary(op::Unary::abs, x);
  Value* whole = b.unary(op::Unary::floor, size);
  return b.mul(b.select(b.less(b.sub(size, whole), 0.5), whole, b.add(whole, 1.0)), b.unary(op::Unary::sign, x));
}

Value* filled_up(Builder& b, Value* x, int axis, const Dim& length, double fill) {
  Type rest = x->type;
  rest.shape[absolute_axis(axis, x->rank())] = length - x->dim(axis);
  return b.concat({x, b.filled(rest, fill)}, axis);
}

}  // namespace legato::openvino
