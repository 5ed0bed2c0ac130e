#include "import/onnx/call.hpp"

#include "graph/elements.hpp"
#include "graph/sizes.hpp"

namespace legato::onnx {

Call::Call(Graph& graph, const NodeProto& proto, std::vector<Item> inputs, Index version, const Decide& decide,
           RunGraph run_graph)
    : Builder(graph),
      opset(version),
      proto_(proto),
      inputs_(std::move(inputs)),
      decide_(decide),
      run_graph_(std::move(run_graph)) {}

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

Shape Call::sizes_of(std::size_t input) const {
  Value* value = (*this)[input];
  require(!is_float(value->dtype()), "input {} is {}, not integers", input, value->type);
  if (value->is_constant()) {
    const Extents integers = integers_of(input);
    return {integers.begin(), integers.end()};
  }
  if (!value->sizes) fail("input {} is computed from tensor data, which is not supported here", input);
  return *value->sizes;
}

Dim Call::size_of(std::size_t input) const {
  const Shape list = sizes_of(input);
  require(list.size() == 1, "input {} holds {} values, not one", input, list.size());
  return list.front();
}

Extents Call::integers_of(std::size_t input) const {
  require((*this)[input]->is_constant(), "input {} must be constant", input);
  const Elements<Index> elements((*this)[input]->tensor());
  return {elements.begin(), elements.end()};
}

std::vector<float> Call::reals_of(std::size_t input) const {
  require((*this)[input]->is_constant(), "input {} must be constant", input);
  const Elements<float> elements((*this)[input]->tensor());
  return {elements.begin(), elements.end()};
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
  const auto given = list("axes", input);
  if (!given) return {};
  Axes result;
  for (const Dim& axis : *given) {
    require(axis.is_constant(), "the axes must be constant");
    require(!contains(result, absolute_axis(axis.value(), rank)), "axis {} is given twice", axis);
    result.push_back(absolute_axis(axis.value(), rank));
  }
  return result;
}

void Call::require_all_consumed() const {
  for (const auto& [attribute, value] : proto_.attributes)
    require(consumed_.contains(attribute), "attribute '{}' is not supported", attribute);
}

}  // namespace legato::onnx
