// Shapes of subgraph that both rules and devices look for.
#pragma once

#include "graph/builder.hpp"

namespace legato {

/// A binary operation between some value and a constant.
struct WithConstant {
  Value* variable;
  Value* constant;
};

/// The constant must be the second operand, unless their order does not matter.
inline std::optional<WithConstant> match_constant(const Value* y, op::Binary::Kind kind) {
  using op::Binary;
  const auto* binary = y->made_by<Binary>();
  if (!binary || binary->kind != kind) return {};
  if (y->input(1)->is_constant()) return WithConstant{y->input(0), y->input(1)};
  const bool commutes = kind == Binary::add || kind == Binary::mul || kind == Binary::min || kind == Binary::max;
  if (commutes && y->input(0)->is_constant()) return WithConstant{y->input(1), y->input(0)};
  return {};
}

/// The axis of a matrix product's columns or a convolution's output channels.
inline std::optional<int> column_axis(const Value* y) {
  if (y->made_by<op::MatMul>()) return y->rank() - 1;
  if (y->made_by<op::Conv>() || y->made_by<op::ConvTranspose>())
    return y->made_by<op::Windowed>()->channel_axis(y->rank());
  return {};
}

/// Whether a node is computed during a run, from weights that are its second input.
inline bool has_weights(const Node& node) {
  return (op_as<op::MatMul>(node.op) || op_as<op::Conv>(node.op) || op_as<op::Recurrent>(node.op)) &&
         node.outputs[0].known == Value::at_run && node.inputs[1]->is_constant();
}

/// Whether constant weights are whole numbers as reals, whose sums must stay exact.
inline bool are_whole(const Value* weights) {
  while (weights->made_by<op::Reshape>() || weights->made_by<op::Transpose>()) weights = weights->input(0);
  return weights->made_by<op::Cast>() && is_integer(weights->input(0)->dtype());
}

/// Fewer weights than this gain nothing from being kept as f16.
constexpr Index kFewestHalves = 1024;

/// Whether `constant` holds one number for each column of `product`, or one for all.
inline bool is_per_column(const Value* constant, const Value* product) {
  const auto axis = column_axis(product);
  if (!axis) return false;
  const Dim& length = constant->dim(*axis);
  return legato::product(constant->shape()) == length && (length == 1 || length == product->dim(*axis));
}

}  // namespace legato
