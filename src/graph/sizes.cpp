#include "graph/sizes.hpp"

#include <cmath>

#include "graph/elements.hpp"

namespace legato {
namespace {

using Sizes = std::vector<Dim>;

/// Runs the operator on the numbers of the elements, to see where each ends up.
std::optional<Sizes> rearranged(const Op& op, const Values& inputs) {
  Sizes pool;
  std::vector<Tensor> numbered;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!moves(op, i)) {
      if (!inputs[i]->is_constant()) return {};
      numbered.push_back(inputs[i]->tensor());
      continue;
    }
    const auto sizes = sizes_in(*inputs[i]);
    if (!sizes) return {};
    Extents numbers(sizes->size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(pool));
    numbered.push_back(Tensor::of(numbers, inputs[i]->type.extents()));
    pool = joined(pool, *sizes);
  }
  Sizes result;
  for (const Index number : Elements<Index>(evaluate(op, numbered).front())) result.push_back(pool[number]);
  return result;
}

Dim truncating_div(const Dim& a, Index b) { return floor_div(max(a, 0), b) - floor_div(max(0 - a, 0), b); }

std::optional<Dim> apply(const op::Binary& binary, const Dim& a, const Dim& b) {
  switch (binary.kind) {
    case op::Binary::add: return a + b;
    case op::Binary::sub: return a - b;
    case op::Binary::mul: return a * b;
    case op::Binary::min: return min(a, b);
    case op::Binary::max: return max(a, b);
    case op::Binary::equal: return is_equal(a, b);
    case op::Binary::less: return is_less(a, b);
    case op::Binary::less_equal: return 1 - is_less(b, a);
    case op::Binary::div:
    case op::Binary::remainder: {
      const bool is_natural = a.lowest() >= 0 && b.lowest() >= 0;
      if (!is_natural && !b.is_constant()) return {};
      const Dim quotient =
          is_natural ? floor_div(a, b) : truncating_div(a, std::abs(b.value())) * (b.value() < 0 ? -1 : 1);
      return binary.kind == op::Binary::div ? quotient : a - quotient * b;
    }
    default: return {};
  }
}

std::optional<Dim> element_of(const Op& op, const Sizes& x) {
  if (const auto* binary = op_as<op::Binary>(op)) return apply(*binary, x[0], x[1]);
  if (op_as<op::Select>(op)) return x[0] * x[1] + (1 - x[0]) * x[2];
  if (const auto* cast = op_as<op::Cast>(op)) {
    if (cast->to == DType::boolean) return 1 - is_equal(x[0], 0);
    if (cast->to == DType::i64 || cast->to == DType::i32) return x[0];
  }
  if (const auto* unary = op_as<op::Unary>(op)) {
    if (unary->kind == op::Unary::neg) return 0 - x[0];
    if (unary->kind == op::Unary::abs) return max(x[0], 0 - x[0]);
  }
  return {};
}

std::optional<Sizes> pointwise(Node& node) {
  std::vector<Sizes> operands;
  for (Value* input : node.inputs) {
    auto sizes = rearranged(op::Broadcast(node.output()->shape()), {input});
    if (!sizes) return {};
    operands.push_back(std::move(*sizes));
  }
  Sizes result;
  for (std::size_t i = 0; i < operands.front().size(); ++i) {
    Sizes elements;
    for (const Sizes& operand : operands) elements.push_back(operand[i]);
    const auto element = element_of(node.op, elements);
    if (!element) return {};
    // Arithmetic on an input's value may wrap in 32 bits, which symbols do not.
    if (node.output()->dtype() == DType::i32 && std::isinf(element->highest()) && !contains(elements, *element))
      return {};
    result.push_back(*element);
  }
  return result;
}

std::optional<Sizes> reduced(const op::Reduce& reduce, Value& input) {
  const auto sizes = sizes_in(input);
  if (!sizes || sizes->empty()) return {};
  constexpr std::array kKinds{op::Binary::add, op::Binary::mul, op::Binary::min, op::Binary::max};
  const Lines lines(input.type.extents(), reduce.first, reduce.last);
  Sizes result;
  lines.each([&](Index start, Index) {
    Dim total = (*sizes)[start];
    for (Index i = 1; i < lines.length; ++i)
      total = apply(op::Binary(kKinds.at(reduce.kind)), total, (*sizes)[start + i * lines.inner]).value_or(0);
    result.push_back(total);
  });
  return result;
}

}  // namespace

bool can_hold_sizes(const Type& type) {
  constexpr Index kMaxSizes = 256;
  return !is_float(type.dtype) && type.is_static() && product(type.shape).value() <= kMaxSizes;
}

std::optional<Sizes> sizes_in(Value& value) {
  if (!value.is_constant() || !can_hold_sizes(value.type)) return value.sizes;
  const Elements<Index> elements(value.tensor());
  return Sizes(elements.begin(), elements.end());
}

std::optional<Sizes> derive_sizes(Node& node) {
  if (const auto* dims = op_as<op::Dims>(node.op)) return dims->values;
  const auto follows_symbols = [](const Value* input) { return input->sizes.has_value(); };
  if (!can_hold_sizes(node.output()->type) || std::ranges::none_of(node.inputs, follows_symbols)) return {};
  try {
    if (op_as<op::Pointwise>(node.op)) return pointwise(node);
    if (const auto* reduce = op_as<op::Reduce>(node.op)) return reduced(*reduce, *node.inputs[0]);
    if (moves(node.op, 0) && !has_symbols(node.op)) return rearranged(node.op, node.inputs);
    return {};
  } catch (const Error&) {
    return {};  // Arithmetic that outgrows the algebra, such as a hash, simply runs.
  }
}

}  // namespace legato
