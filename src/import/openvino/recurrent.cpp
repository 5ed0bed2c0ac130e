// Recurrent cells and sequences, by way of ONNX's operators.
#include "graph/elements.hpp"
#include "graph/sizes.hpp"
#include "import/openvino/layers.hpp"

namespace legato::openvino {
namespace {

using op::Recurrent;
using Cell = Recurrent::Cell;

/// As a sequence operator takes them. Null ones are absent.
struct Operands {
  Value* x = nullptr;                                  ///< [B, T, I]
  Values states;                                       ///< [B, D, H]
  Value* lengths = nullptr;                            ///< [B]
  Value *input_weights = nullptr, *weights = nullptr;  ///< [D, gates * H, I or H]
  Value *bias = nullptr, *peepholes = nullptr;         ///< [D, ...]
};

std::size_t state_count(Cell cell) { return cell == Recurrent::lstm ? 2 : 1; }

bool is_full_length(Value* lengths, const Dim& steps) {
  while (lengths->made_by<op::Broadcast>() || lengths->made_by<op::Reshape>() || lengths->made_by<op::Cast>())
    lengths = lengths->input(0);
  const auto is_full = [&](const Dim& length) { return length == steps; };
  if (lengths->is_constant()) return std::ranges::all_of(Elements<Index>(lengths->tensor()), is_full);
  const auto sizes = sizes_in(*lengths);
  return sizes && std::ranges::all_of(*sizes, is_full);
}

/// Puts an LSTM's gates, which lie along axis 1, in ONNX's order.
Value* in_onnx_order(Builder& b, Value* x, std::string_view order) {
  const Dim size = floor_div(x->dim(1), 4);
  require(may_equal(size * 4, x->dim(1)), "{} does not hold four gates", x->type);
  Values gates;
  for (const char gate : std::string_view("iofc"))
    gates.push_back(b.slice(x, 1, size * static_cast<Index>(order.find(gate)), size));
  return b.concat(gates, 1);
}

/// ONNX has one bias for the input and one for the state. Here they are summed, as far as they can be.
Value* as_two_biases(Builder& b, Value* bias, const Dim& size, bool has_own_candidate_bias) {
  if (!has_own_candidate_bias) return b.pad(bias, 1, 0, bias->dim(1));
  require(may_equal(bias->dim(1), size * 4), "with linear_before_reset, the bias {} needs four parts", bias->type);
  return b.concat({b.slice(bias, 1, 0, size * 3), b.pad(b.slice(bias, 1, size * 3, size), 1, size * 2, 0)}, 1);
}

Attributes onnx_attributes(Call& n, Cell cell, const std::string& direction) {
  Attributes attributes{{"layout", Index{1}}, {"direction", direction}};
  if (const auto size = n.find<Index>("hidden_size")) attributes["hidden_size"] = *size;
  if (const float clip = n.real("clip", 0); clip > 0) attributes["clip"] = clip;
  if (cell == Recurrent::gru) attributes["linear_before_reset"] = n.integer("linear_before_reset", 0);
  if (cell == Recurrent::lstm) attributes["input_forget"] = n.integer("input_forget", 0);
  // None of OpenVINO's three activations takes a parameter.
  n.ignore({"activations_alpha", "activations_beta", "activation_alpha", "activation_beta"});
  auto names = n.find<std::vector<std::string>>("activations").value_or(std::vector<std::string>());
  for (const std::string& name : names)
    require(name == "sigmoid" || name == "tanh" || name == "relu", "the activation '{}' is not supported", name);
  names.resize(std::min<std::size_t>(names.size(), cell + 1U));
  if (!names.empty()) attributes["activations"] = direction == "bidirectional" ? joined(names, names) : names;
  return attributes;
}

/// Gives every step's state [B, T, D, H], and then the last states.
Values recur(Call& n, Cell cell, Operands in, const std::string& direction) {
  for (const Value* operand : joined({in.x, in.input_weights, in.weights}, in.states))
    require(operand->rank() == 3, "its inputs do not have the right ranks");
  require(!in.bias || in.bias->rank() == 2, "its bias does not have the right rank");
  if (cell == Recurrent::lstm) {
    const std::initializer_list<std::string_view> orders{"fico", "icof", "ifco", "ifoc", "iofc"};
    const std::string_view order = std::data(orders)[n.choice("weights_format", orders)];
    for (Value** gates : {&in.input_weights, &in.weights, &in.bias})
      if (*gates) *gates = in_onnx_order(n, *gates, order);
  }
  const bool is_linear = cell == Recurrent::gru && n.flag("linear_before_reset");
  Values inputs{in.x, in.input_weights, in.weights,
                in.bias ? as_two_biases(n, in.bias, in.weights->dim(2), is_linear) : nullptr,
                in.lengths && !is_full_length(in.lengths, in.x->dim(1)) ? n.cast(in.lengths, DType::i32) : nullptr};
  inputs = joined(inputs, in.states);
  if (in.peepholes && !is_zeros(in.peepholes)) inputs.push_back(in.peepholes);
  return n.as_onnx(std::array{"RNN", "GRU", "LSTM"}.at(cell), inputs, onnx_attributes(n, cell, direction),
                   1 + state_count(cell));
}

Values without_direction(Builder& b, Values states) {
  for (Value*& state : states) state = b.remove_axis(state, 1);
  return states;
}

/// (x, states..., W, R, B, peepholes)
Values one_step(Call& n, Cell cell) {
  const std::size_t first = 1 + state_count(cell);
  const auto directed = [&](std::size_t input) { return n.has(input) ? n.insert_axis(n[input], 0) : nullptr; };
  Operands in{.x = n.insert_axis(n[0], 1),
              .input_weights = n.insert_axis(n[first], 0),
              .weights = n.insert_axis(n[first + 1], 0),
              .bias = directed(first + 2),
              .peepholes = cell == Recurrent::lstm ? directed(first + 3) : nullptr};
  for (std::size_t i = 1; i < first; ++i) in.states.push_back(n.insert_axis(n[i], 1));
  return without_direction(n, part(recur(n, cell, in, "forward"), 1, first));
}

/// (x, states..., lengths, W, R, B, peepholes)
Values sequence(Call& n, Cell cell) {
  const std::size_t first = 1 + state_count(cell);
  Operands in{.x = n[0],
              .lengths = optional_input(n, first),
              .input_weights = n[first + 1],
              .weights = n[first + 2],
              .bias = optional_input(n, first + 3),
              .peepholes = cell == Recurrent::lstm ? optional_input(n, first + 4) : nullptr};
  for (std::size_t i = 1; i < first; ++i) in.states.push_back(n[i]);
  Values results = recur(n, cell, in, n.text("direction", "forward"));
  results[0] = n.transpose(results[0], {0, 2, 1, 3});
  return results;
}

/// (x, states..., lengths, weights, biases), where all between x and the weights may be left out. Each row of the
/// weights has the input's part first.
Operands legacy_operands(Call& n, Cell cell, Value* x) {
  require(n.input_count() >= 3 && x->rank() == 3, "it needs weights, and an input of the right rank");
  const std::size_t blobs = n.input_count() - 2;
  const Dim size = n.get<Index>("hidden_size");
  const Dim rows = size * Recurrent{.cell = cell}.gates();
  Value* both = n.reshape(n[blobs], {1, rows, x->dim(2) + size});
  Operands in{.x = x,
              .lengths = 1 + state_count(cell) < blobs ? n[1 + state_count(cell)] : nullptr,
              .input_weights = n.slice(both, 2, 0, x->dim(2)),
              .weights = n.slice(both, 2, x->dim(2), size),
              .bias = n.has(blobs + 1) ? n.insert_axis(n.flattened(n[blobs + 1]), 0) : nullptr};
  for (std::size_t i = 1; i <= state_count(cell); ++i)
    in.states.push_back(i < blobs ? n.insert_axis(n[i], 1) : n.filled({x->dtype(), {x->dim(0), 1, size}}, 0));
  return in;
}

Values legacy_step(Call& n, Cell cell) {
  const Values results = recur(n, cell, legacy_operands(n, cell, n.insert_axis(n[0], 1)), "forward");
  return without_direction(n, part(results, 1, results.size()));
}

Values legacy_sequence(Call& n, Cell cell) {
  const int time = n.axis(1, 2);
  const bool is_forward = n.choice("direction", {"forward", "backward"}) == 0;
  const Values results =
      recur(n, cell, legacy_operands(n, cell, n.move_axis(n[0], time, 1)), is_forward ? "forward" : "reverse");
  return joined({n.move_axis(n.remove_axis(results[0], 2), 1, time)},
                without_direction(n, part(results, 1, results.size())));
}

template <Values (*translate)(Call&, Cell)>
void add_three(Table& table, std::string_view rnn, std::string_view gru, std::string_view lstm) {
  table[rnn] = [](Call& n) { return translate(n, Recurrent::rnn); };
  table[gru] = [](Call& n) { return translate(n, Recurrent::gru); };
  table[lstm] = [](Call& n) { return translate(n, Recurrent::lstm); };
}

}  // namespace

void add_cells(Table& table) {
  add_three<one_step>(table, "openvino.RNNCell", "openvino.GRUCell", "openvino.LSTMCell");
  add_three<sequence>(table, "openvino.RNNSequence", "openvino.GRUSequence", "openvino.LSTMSequence");
  add_three<legacy_step>(table, "legacy.RNNCell", "legacy.GRUCell", "legacy.LSTMCell");
  add_three<legacy_sequence>(table, "legacy.RNNSequence", "legacy.GRUSequence", "legacy.LSTMSequence");
}

}  // namespace legato::openvino
