// A graph of reals, seen as the layers that fixed point has.
#pragma once

#include <cmath>

#include "graph/graph.hpp"

namespace legato::fixed {

struct Layer {
  enum Kind : std::uint8_t {
    input,
    movement,  ///< Or the cast of an input's integers.
    extreme,   ///< A minimum or a maximum along axes or in windows.
    table,     ///< Any function of one operand.
    sum,       ///< clamp(core * factor + bias, low, high)
  };
  Kind kind;
  Value* result;
  Values operands{};  ///< Those that are computed during a run.

  const Value* core = nullptr;  ///< A product or a sum of the operands. Null for the one operand itself.
  Tensor factor{}, bias{};      ///< Of f64, and of the result's rank.
  double low = -INFINITY, high = INFINITY;

  const std::string& name() const { return (core ? core : result)->node->name; }
  /// What a table's function gives for each of some numbers.
  std::vector<double> function_at(const std::vector<double>& points) const;
};

/// In running order. The graph is spelled out. Throws one error that names all that cannot be expressed.
std::vector<Layer> find_layers(const Graph& graph);

}  // namespace legato::fixed
