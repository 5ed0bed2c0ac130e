#include "import/onnx/call.hpp"

#include "graph/elements.hpp"
#include "graph/sizes.hpp"

namespace legato::onnx {

Call::Call(Scope& scope, const NodeProto& proto, Results inputs)
    : Builder(scope.graph),
      opset(proto.opset > 0 ? proto.opset : scope.opset),
      scope_(scope),
      proto_(proto),
      inputs_(std::move(inputs)) {}

const Item& Call::item(std::size_t input) const {
  require(input < inputs_.size(), "input {} is missing", input);
  return inputs_[input];
}

Value* Call::operator[](std::size_t input) const {
  require(has(input), "input {} is {}", input, item(input).sequence ? "a sequence, not a tensor" : "missing");
  return inputs_[input].tensor;
}

Values Call::all_inputs() const {
  Values values{(*this)[0]};
  for (std::size_t i = 1; i < inputs_.size(); ++i) values.push_back((*this)[i]);
  return values;
}

const Values& Call::sequence(std::size_t input) const {
  const auto& tensors = item(input).sequence;
  if (!tensors) fail("input {} is not a sequence", input);
  return *tensors;
}

/// Measures as far back as the arithmetic allows, so that what is known beforehand stays known.
Shape Call::measured(Value* integers, int depth) {
  constexpr int kMaxDepth = 32;
  if (const auto sizes = sizes_in(*integers)) return *sizes;
  Node& maker = *integers->node;
  const auto is_integral = [](const Value* input) { return can_hold_sizes(input->type); };
  const bool is_arithmetic = moves(maker.op, 0) || op_as<op::Pointwise>(maker.op);
  if (depth < kMaxDepth && is_arithmetic && std::ranges::all_of(maker.inputs, is_integral)) {
    for (Value* input : maker.inputs) measured(input, depth + 1);
    integers->sizes = derive_sizes(maker);
    if (integers->sizes) return *integers->sizes;
  }
  Shape symbols(product(integers->shape()).value());
  for (Dim& symbol : symbols) symbol = assumptions().late_integer();
  node(op::Measure{{{integers->type}, symbols}}, {integers});
  return integers->sizes.emplace(symbols);
}

Dim Call::measure(Value* count) {
  if (const auto known = sizes_in(*reshape(count, {}))) return known->front();
  const Dim length = assumptions().late_length();
  Value* scalar = reshape(count, {});
  node(op::Measure{{{scalar->type}, {length}}}, {scalar});
  return length;
}

Shape Call::sizes_of(std::size_t input, const Dim& count) {
  Value* value = (*this)[input];
  require(!is_float(value->dtype()), "input {} is {}, not integers", input, value->type);
  if (value->is_constant()) {
    const Extents integers = integers_of(input);
    return {integers.begin(), integers.end()};
  }
  value = reshape(value, {fixed(count)});
  require(can_hold_sizes(value->type), "input {} is {}, which is too long a list of sizes", input, value->type);
  return measured(value, 0);
}

Dim Call::size_of(std::size_t input) {
  const Shape list = sizes_of(input);
  require(list.size() == 1, "input {} holds {} values, not one", input, list.size());
  return list.front();
}

Tensor Call::known(std::size_t input) const {
  Value* value = (*this)[input];
  return within([&] { return fmt::format("input {}", input); }, [&] { return assumptions().fix(*value); });
}

Extents Call::integers_of(std::size_t input) const {
  const Elements<Index> elements(known(input));
  return {elements.begin(), elements.end()};
}

Index Call::integer_of(std::size_t input) const {
  const Extents list = integers_of(input);
  require(list.size() == 1, "input {} holds {} values, not one", input, list.size());
  return list.front();
}

std::vector<float> Call::reals_of(std::size_t input) const {
  const Elements<float> elements(known(input));
  return {elements.begin(), elements.end()};
}

std::string Call::verbatim(std::string_view attribute) {
  const auto parsed = get<std::string>(attribute);
  const auto* given = std::get_if<AttributeText>(&proto_.attributes.find(attribute)->second);
  return given ? given->text : parsed;
}

std::size_t Call::choice(std::string_view attribute, std::initializer_list<std::string_view> choices) {
  const auto value = find<std::string>(attribute);
  if (!value) return 0;
  require(contains(choices, *value), "{} '{}' is not supported (only {})", attribute, *value, comma_list(choices));
  return std::ranges::find(choices, *value) - choices.begin();
}

std::optional<Shape> Call::list(std::string_view attribute, std::size_t input) {
  if (const auto values = find<Extents>(attribute)) return Shape(values->begin(), values->end());
  if (has(input)) return sizes_of(input);
  return {};
}

std::optional<Axes> Call::axes(std::size_t input, int rank) {
  auto given = find<Extents>("axes");
  if (!given && has(input)) given = integers_of(input);
  if (!given) return {};
  Axes result;
  for (const Index axis : *given) {
    require(!contains(result, absolute_axis(axis, rank)), "axis {} is given twice", axis);
    result.push_back(absolute_axis(axis, rank));
  }
  return result;
}

void Call::require_all_consumed() const {
  for (const auto& [attribute, value] : proto_.attributes)
    require(consumed_.contains(attribute), "attribute '{}' is not supported", attribute);
}

void Call::require_all_inputs_heeded() const {
  require(inputs_heeded_ >= inputs_.size(), "it takes {} of these {} inputs; attributes are given by name",
          inputs_heeded_, inputs_.size());
}

}  // namespace legato::onnx
