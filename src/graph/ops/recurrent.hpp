#pragma once

#include "graph/ops/pointwise.hpp"

namespace legato::op {

/// The sequential part of an RNN, GRU or LSTM layer; the product with the input is an ordinary
/// MatMul before it. D independent directions run side by side. Gates are in ONNX's order: update,
/// reset, candidate for a GRU; input, output, forget, candidate for an LSTM.
struct Recurrent {
  static constexpr std::string_view name = "recurrent";
  static constexpr std::size_t arity = kAnyArity;
  enum Cell : std::uint8_t { rnn, gru, lstm };
  enum Inputs : std::uint8_t {
    projected,  ///< [..., T, D, gates * H]: the input's share of each gate, with the biases.
    weights,    ///< [D, gates * H, H]
    extras,     ///< [D, H]: a GRU candidate's own bias. [D, 3 * H]: an LSTM's peepholes. Else [D, 0].
    hidden,     ///< [..., D, H]
    memory,     ///< [..., D, H], for an LSTM only. If `has_lengths`, [...] follows as the last input.
  };
  // Outputs: every step's hidden state [..., T, D, H], the last one, and an LSTM's last memory.

  struct Activation {
    enum Kind : std::uint8_t {
      sigmoid,
      tanh,
      relu,
      softsign,
      softplus,
      leaky_relu,
      thresholded_relu,
      elu,
      hard_sigmoid,
      affine,
      scaled_tanh
    };
    Kind kind = sigmoid;
    float alpha = 0, beta = 0;

    bool operator==(const Activation&) const = default;
    auto fields() { return std::tie(kind, alpha, beta); }
  };
  struct Direction {
    bool reverse = false;
    Activation gate{Activation::sigmoid}, candidate{Activation::tanh}, output{Activation::tanh};

    bool acts_like(const Direction& other) const {
      return gate == other.gate && candidate == other.candidate && output == other.output;
    }
    auto fields() { return std::tie(reverse, gate, candidate, output); }
  };

  Cell cell = lstm;
  std::vector<Direction> directions;
  bool reset_after_product = false;  ///< Where a GRU applies its reset gate.
  bool coupled_gates = false;        ///< Whether an LSTM forgets as much as it takes in.
  bool has_lengths = false;
  float clip = std::numeric_limits<float>::infinity();

  Index gates() const { return std::array{1, 3, 4}.at(cell); }
  std::vector<Type> infer(Types inputs) const;
  std::vector<Tensor> evaluate(Tensors inputs, const Extents& shape) const;
  static bool is_parameter(std::size_t input) { return input == weights || input == extras; }
  auto fields() { return std::tie(cell, directions, reset_after_product, coupled_gates, has_lengths, clip); }
};

}  // namespace legato::op
