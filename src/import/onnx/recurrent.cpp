#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Recurrent;
using Activation = Recurrent::Activation;

enum Inputs : std::uint8_t { sequence, input_weights, weights, biases, lengths, hidden, memory, peepholes };

/// An activation's name, and the defaults of the parameters that it takes.
struct Known {
  std::string_view name;
  Activation::Kind kind;
  std::optional<float> alpha, beta;
};

constexpr std::array<Known, 11> kActivations{{
    {"sigmoid", Activation::sigmoid},
    {"tanh", Activation::tanh},
    {"relu", Activation::relu},
    {"softsign", Activation::softsign},
    {"softplus", Activation::softplus},
    {"leakyrelu", Activation::leaky_relu, 0.01F},
    {"thresholdedrelu", Activation::thresholded_relu, 1},
    {"elu", Activation::elu, 1},
    {"hardsigmoid", Activation::hard_sigmoid, 0.2F, 0.5F},
    {"affine", Activation::affine, 1, 0},
    {"scaledtanh", Activation::scaled_tanh, 1, 1},
}};

/// Hands a list of parameters out, in order, to the activations that take one.
auto parameters(Call& n, std::string_view attribute) {
  return [given = n.find<std::vector<float>>(attribute).value_or(std::vector<float>()),
          taken = std::size_t{0}](std::optional<float> usual) mutable {
    return usual && taken < given.size() ? given[taken++] : usual.value_or(0);
  };
}

std::vector<Activation> activations(Call& n) {
  auto next_alpha = parameters(n, "activation_alpha");
  auto next_beta = parameters(n, "activation_beta");
  std::vector<Activation> result;
  for (std::string name : n.find<std::vector<std::string>>("activations").value_or(std::vector<std::string>())) {
    name = lower_case(name);
    const auto* known = std::ranges::find(kActivations, name, &Known::name);
    require(known != kActivations.end(), "the activation '{}' is not supported", name);
    result.push_back({known->kind, next_alpha(known->alpha), next_beta(known->beta)});
  }
  return result;
}

std::vector<Recurrent::Direction> directions(Call& n, Recurrent::Cell cell) {
  const std::size_t kind = n.choice("direction", {"forward", "reverse", "bidirectional"});
  std::vector<Recurrent::Direction> result{{.reverse = kind == 1}};
  if (kind == 2) result.push_back({.reverse = true});

  const std::vector<Activation> given = activations(n);
  if (given.empty()) return result;
  require(given.size() >= result.size() * (cell + 1U), "{} activations are too few", given.size());
  auto next = given.begin();
  for (Recurrent::Direction& direction : result) {
    if (cell != Recurrent::rnn) direction.gate = *next++;
    direction.candidate = *next++;
    if (cell == Recurrent::lstm) direction.output = *next++;
  }
  return result;
}

Results recurrent(Call& n, Recurrent::Cell cell) {
  Recurrent layer{.cell = cell, .directions = directions(n, cell), .has_lengths = n.has(lengths)};
  layer.clip = n.real("clip", layer.clip);
  layer.reset_after_product = cell == Recurrent::gru && n.flag("linear_before_reset");
  layer.coupled_gates = cell == Recurrent::lstm && n.flag("input_forget");
  for (const Inputs input : {sequence, input_weights, weights})
    require(n[input]->rank() == 3, "input {} is {}, which is not of rank 3", static_cast<int>(input), n[input]->type);

  const bool batch_first = n.flag("layout");
  const auto to_batch_first = [&](Value* x) { return batch_first ? x : n.transpose(x, {1, 0, 2}); };
  Value* x = to_batch_first(n[sequence]);
  const Dim count = std::ssize(layer.directions);
  const Dim size = n[weights]->dim(2);
  const Dim width = size * layer.gates();
  require(may_equal(size, n.find<Index>("hidden_size").value_or(n.fixed(size))),
          "hidden_size does not fit the weights {}", n[weights]->type);

  Value* projected =
      n.matmul(x, n.transpose(n.reshape(n[input_weights], {count * width, n[input_weights]->dim(2)}), {1, 0}));
  Value* extras = n.has(peepholes) ? n[peepholes] : n.filled({x->dtype(), {count, 0}}, 0);
  if (n.has(biases)) {
    Value* both = n.reshape(n[biases], {count, width * 2});
    Value* recurrent_bias = n.slice(both, 1, width, width);
    if (layer.reset_after_product) {  // The candidate's bias is then scaled by the reset gate.
      extras = n.slice(recurrent_bias, 1, size * 2, size);
      recurrent_bias = n.pad(n.slice(recurrent_bias, 1, 0, size * 2), 1, 0, size);
    }
    projected = n.add(projected, n.reshape(n.add(n.slice(both, 1, 0, width), recurrent_bias), {count * width}));
  }

  const auto initial = [&](Inputs input) {
    return n.has(input) ? to_batch_first(n[input]) : n.filled({x->dtype(), {x->dim(0), count, size}}, 0);
  };
  Values inputs{n.reshape(projected, {x->dim(0), x->dim(1), count, width}), n[weights], extras, initial(hidden)};
  if (cell == Recurrent::lstm) inputs.push_back(initial(memory));
  if (layer.has_lengths) inputs.push_back(n[lengths]);

  std::vector<Value>& outputs = n.node(layer, inputs).outputs;
  Values results{batch_first ? outputs.data() : n.transpose(outputs.data(), {1, 2, 0, 3})};
  for (std::size_t i = 1; i < outputs.size(); ++i) results.push_back(to_batch_first(&outputs[i]));
  return results;
}

}  // namespace

void add_recurrent(Table& table) {
  table["RNN"] = [](Call& n) { return recurrent(n, Recurrent::rnn); };
  table["GRU"] = [](Call& n) { return recurrent(n, Recurrent::gru); };
  table["LSTM"] = [](Call& n) { return recurrent(n, Recurrent::lstm); };
}

}  // namespace legato::onnx
