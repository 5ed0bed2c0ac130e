// What the translations of many layers share.
#pragma once

#include "import/openvino/layers.hpp"

namespace legato::openvino {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The first output of an ONNX operator.
inline Value* via(Call& n, std::string_view type, const Values& inputs, const Attributes& attributes = {}) {
  return n.as_onnx(type, inputs, attributes).front();
}
/// A flag, in the form that an ONNX operator takes.
inline Index passed_flag(Call& n, std::string_view attribute, bool absent = false) {
  return n.flag(attribute, absent) ? 1 : 0;
}
inline std::vector<float> reals(Call& n, std::string_view attribute) {
  return n.find<std::vector<float>>(attribute).value_or(std::vector<float>());
}

DType element_type(Call& n, std::string_view attribute, DType absent);
/// An attribute that counts something. Without `absent` it must be given.
Index positive(Call& n, std::string_view attribute, std::optional<Index> absent = {});
/// A list with an entry for each of `count` axes. An empty one counts as absent.
Extents per_axis(Call& n, std::string_view attribute, std::size_t count, Index absent);
/// The axes that an input names, in ascending order and each once.
Axes axis_set(Call& n, std::size_t input, int rank);
/// The one axis that an input names.
int axis_input(Call& n, std::size_t input, int rank);
void require_rank(const Value* x, int rank);

Value* integer_list(Builder& b, const Extents& values);
Value* real_list(Builder& b, const std::vector<float>& values);
/// Halves go away from zero.
Value* rounded_away(Builder& b, Value* x);
/// Fills an axis up to `length`, at its end.
Value* filled_up(Builder& b, Value* x, int axis, const Dim& length, double fill);

}  // namespace legato::openvino
