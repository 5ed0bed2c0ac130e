#include "rewrite/affine.hpp"

namespace legato {
namespace {

Dim rows_of(const Value* value) { return product(std::span(value->shape()).first(value->rank() - 1)); }

}  // namespace

Value* behind_reshapes(Value* value) {
  while (value->made_by<op::Reshape>() && value->rank() > 0 && value->input(0)->rank() > 0 &&
         value->input(0)->dim(-1) == value->dim(-1))
    value = value->input(0);
  return value;
}

std::optional<Affine> Affine::of(Value* value) {
  Affine sum;
  const bool matches =
      value->rank() > 0 && value->dim(-1).is_constant() && sum.add(value, rows_of(value), 0, value->dim(-1).value(), 0);
  return matches ? std::optional(sum) : std::nullopt;
}

bool Affine::add(Value* value, const Dim& rows, Index first, Index count, int depth) {
  constexpr int kDeepest = 8;
  value = behind_reshapes(value);
  if (depth > kDeepest || !value->dim(-1).is_constant() || value->dim(-1).value() < first + count) return false;
  if (value->is_constant() && rows_of(value) == 1) {
    biases.push_back({value, first, count});
    return true;
  }
  if (rows_of(value) != rows) return false;
  if (const auto* binary = value->made_by<op::Binary>(); binary && binary->kind == op::Binary::add)
    return add(value->input(0), rows, first, count, depth + 1) && add(value->input(1), rows, first, count, depth + 1);
  if (const auto* slice = value->made_by<op::Slice>()) {
    return slice->axis + 1 == value->rank() && slice->step == 1 && slice->start.is_constant() &&
           add(value->input(0), rows, first + slice->start.value(), count, depth + 1);
  }
  if (!value->made_by<op::MatMul>() || !value->input(1)->is_constant() ||
      rows_of(value->input(1)) != value->input(0)->dim(-1))
    return false;
  Value* input = behind_reshapes(value->input(0));
  if (term_for(input)) return false;
  terms.push_back({input, {value->input(1), first, count}});
  return true;
}

const Affine::Term* Affine::term_for(const Value* input) const {
  const auto found = std::ranges::find(terms, input, &Term::input);
  return found == terms.end() ? nullptr : &*found;
}

Value* Affine::bias(Builder& b, Index columns) const {
  Value* total = b.filled({DType::f32, {columns}}, 0);
  for (const Columns& part : biases) total = b.add(total, b.flattened(part.make(b)));
  return total;
}

}  // namespace legato
