#include "graph/assumptions.hpp"

#include <bit>

#include "graph/elements.hpp"
#include "graph/pace.hpp"

namespace legato {

Extents symbol_values(const TensorView& input) {
  if (!is_float(input.dtype)) {
    const Elements<Index> integers{Tensor(input)};
    return {integers.begin(), integers.end()};
  }
  Extents bits;
  for (const double real : Elements<double>(Tensor(input))) bits.push_back(std::bit_cast<Index>(real));
  return bits;
}

Index Assumptions::ask(const Dim& expression, bool is_condition) {
  if (expression.is_constant()) return expression.value();
  require(!is_late(expression), "it needs a size that depends on tensor data to be known beforehand");
  if (endless_symbol_ == expression.last_symbol()) {
    const Pace pace(expression, expression.last_symbol());
    require(pace.growth() == 0 && pace.period() == 1,
            "it cannot stream: what it does depends on the length of the whole sequence");
    return endless_guards_.emplace_back(Guard{expression, pace(0)}).value;
  }
  const auto known = std::ranges::find(guards_, expression, &Guard::expression);
  if (known != guards_.end()) return known->value;
  return guards_.emplace_back(Guard{expression, answer_(expression, is_condition)}).value;
}

std::optional<Index> Assumptions::as_exported(const Dim& size) const {
  if (size.is_constant()) return size.value();
  if (!is_baked(size) || size.first_symbol() != size.last_symbol()) return {};
  Symbols symbols;
  symbols.set(size.last_symbol(), baked_.value().value);
  return size.evaluate(symbols);
}

Tensor Assumptions::read(const op::Input& input) {
  if (!input.first_value_symbol || input.is_state) fail("it must be known beforehand, but depends on tensor data");
  const Extents shape = input.type.extents();
  Extents values(element_count(shape));
  for (int i = 0; i < std::ssize(values); ++i) values[i] = fix(Dim::scalar(*input.first_value_symbol + i, ""));
  return Tensor(TensorView(is_float(input.type.dtype) ? DType::f64 : DType::i64, shape, values.data()))
      .cast(input.type.dtype);
}

Tensor Assumptions::fix(Value& value) {
  const auto fixed = [&](const Op& op) { return with_dims(op, [&](const Dim& dim) { return fix(dim); }); };
  const auto given = [&](Value& leaf) -> std::optional<Tensor> {
    if (leaf.is_constant()) return leaf.tensor();
    if (leaf.sizes) return evaluate(fixed(op::Dims{leaf.type, *leaf.sizes}), {}).front();
    if (const auto* input = leaf.made_by<op::Input>()) return read(*input);
    return {};
  };
  return compute(value, given, fixed);
}

}  // namespace legato
