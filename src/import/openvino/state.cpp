#include "import/openvino/layers.hpp"

namespace legato::openvino {
namespace {

/// (the state's input, its initial value if it has one)
Value* read_value(Call& n) {
  n.ignore({"variable_id", "variable_type", "variable_shape"});
  const auto* state = n[0]->made_by<op::Input>();
  if (!n.has(1) || is_zeros(n[1])) return n[0];
  Value* initial = n.cast(n[1], n[0]->dtype());
  require(state != nullptr && state->first_value_symbol, "its first input is not one of the model's states");
  if (auto* known = n.assumptions().initial_states; known && initial->is_constant()) {
    (*known)[state->index] = initial->tensor();
    return n[0];
  }
  return n.holds(min(Dim::axis(*state->first_value_symbol, "fresh"), 1)) ? initial : n[0];
}

}  // namespace

void add_state(Table& table) {
  table["openvino.ReadValue"] = read_value;
  table["openvino.Assign"] = [](Call& n) {
    n.ignore({"variable_id"});
    return n[0];
  };
}

}  // namespace legato::openvino
