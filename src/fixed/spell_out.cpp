#include "fixed/spell_out.hpp"

#include <cmath>

#include "graph/patterns.hpp"
#include "rewrite/axes.hpp"
#include "rewrite/rewrite.hpp"

namespace legato::fixed {
namespace {

using op::Binary;
using op::Recurrent;
using op::Unary;

constexpr Index kMostSteps = 2048;

bool is_number(Value* x) { return single_value(*x).has_value(); }

Value* slopes_apart(Builder& b, Value* y) {
  const auto match = match_constant(y, Binary::leaky);
  if (!match || is_number(match->constant)) return nullptr;
  return b.add(b.max(match->variable, 0.0), b.mul(b.min(match->variable, 0.0), match->constant));
}

Value* extreme_as_reduction(Builder& b, Value* y) {
  const auto* binary = y->made_by<Binary>();
  if (!binary || (binary->kind != Binary::min && binary->kind != Binary::max) || y->dtype() != DType::f32 ||
      std::ranges::any_of(y->node->inputs, is_number))
    return nullptr;
  Value* both = b.stack({b.broadcast(y->input(0), y->shape()), b.broadcast(y->input(1), y->shape())}, -1);
  return b.remove_axis(b.reduce(binary->kind == Binary::min ? op::Reduce::min : op::Reduce::max, both, {-1}), -1);
}

Value* activated(Builder& b, const Recurrent::Activation& f, Value* x) {
  using Activation = Recurrent::Activation;
  switch (f.kind) {
    case Activation::sigmoid: return b.unary(Unary::sigmoid, x);
    case Activation::tanh: return b.unary(Unary::tanh, x);
    case Activation::relu: return b.max(x, 0.0);
    case Activation::softsign: return b.div(x, b.add(b.unary(Unary::abs, x), 1.0));
    case Activation::softplus: return b.unary(Unary::softplus, x);
    case Activation::leaky_relu: return b.binary(Binary::leaky, x, f.alpha);
    case Activation::thresholded_relu: return b.select(b.less(x, f.alpha), 0.0, x);
    case Activation::elu: return b.binary(Binary::elu, x, f.alpha);
    case Activation::hard_sigmoid: return b.clamp(b.add(b.mul(x, f.alpha), f.beta), 0.0, 1.0);
    case Activation::affine: return b.add(b.mul(x, f.alpha), f.beta);
    case Activation::scaled_tanh: return b.mul(b.unary(Unary::tanh, b.mul(x, f.beta)), f.alpha);
  }
  return x;
}

/// One direction of a layer. Its states are [..., 1, size].
class Cell {
 public:
  Cell(Builder& builder, const Node& node, Index direction)
      : b(builder),
        layer_(*op_as<Recurrent>(node.op)),
        own_(layer_.directions[direction]),
        size_(node.outputs[1].dim(-1)) {
    const auto own = [&](std::size_t input, int axis) { return b.slice(node.inputs[input], axis, direction, 1); };
    h = own(Recurrent::hidden, -2);
    if (layer_.cell == Recurrent::lstm) c = own(Recurrent::memory, -2);
    extras_ = own(Recurrent::extras, 0);
    Value* weights = b.with_rank(swap_last_axes(b, b.remove_axis(own(Recurrent::weights, 0), 0)), h->rank());
    weights_ = layer_.cell == Recurrent::gru ? Values{gates(weights, 0, 2), gates(weights, 2)} : Values{weights};
  }

  void step(Value* x) {
    Value* total = b.add(gates(x, 0, layer_.cell == Recurrent::gru ? 2 : layer_.gates()), b.matmul(h, weights_[0]));
    if (layer_.cell == Recurrent::rnn) {
      h = candidate(total);
    } else if (layer_.cell == Recurrent::gru) {
      Value* update = gate(gates(total, 0));
      Value* reset = gate(gates(total, 1));
      Value* past = b.matmul(layer_.reset_after_product ? h : b.mul(reset, h), weights_[1]);
      if (!is_zeros(extras_)) past = b.add(past, extras_);
      Value* fresh = candidate(b.add(gates(x, 2), layer_.reset_after_product ? b.mul(reset, past) : past));
      h = b.add(fresh, b.mul(update, b.sub(h, fresh)));
    } else {
      const auto peeping = [&](Index which) {
        return gate(is_zeros(extras_) ? gates(total, which)
                                      : b.add(gates(total, which), b.mul(c, gates(extras_, which))));
      };
      Value* input = peeping(0);
      Value* forget = layer_.coupled_gates ? b.sub(1.0, input) : peeping(2);
      c = b.add(b.mul(forget, c), b.mul(input, candidate(gates(total, 3))));
      h = b.mul(peeping(1), activated(b, own_.output, c));
    }
  }

  Value* h;
  Value* c = nullptr;

 private:
  Value* gates(Value* x, Index first, Index count = 1) { return b.slice(x, -1, size_ * first, size_ * count); }
  Value* limited(Value* x) { return std::isinf(layer_.clip) ? x : b.clamp(x, -layer_.clip, layer_.clip); }
  Value* gate(Value* x) { return activated(b, own_.gate, limited(x)); }
  Value* candidate(Value* x) { return activated(b, own_.candidate, limited(x)); }

  Builder& b;
  const Recurrent& layer_;
  const Recurrent::Direction& own_;
  Dim size_;
  Value* extras_;
  Values weights_;
};

void unroll(Rebuild& b, Node& node) {
  const auto* layer = op_as<Recurrent>(node.op);
  if (!layer || node.output()->known != Value::at_run) return;
  Value* x = node.inputs[Recurrent::projected];
  const Dim length = x->dim(-3);
  if (!length.is_constant() || length == 0 || length.value() > kMostSteps) return;
  Value* lengths = node.inputs.back();
  if (layer->has_lengths && !(lengths->is_constant() && is_zeros(b.sub(lengths, static_cast<double>(length.value())))))
    return;

  std::array<Values, 3> results;
  for (Index direction = 0; direction < std::ssize(layer->directions); ++direction) {
    Cell cell(b, node, direction);
    Values steps(length.value());
    for (Index i = 0; i < std::ssize(steps); ++i) {
      const Index time = layer->directions[direction].reverse ? std::ssize(steps) - 1 - i : i;
      cell.step(b.slice(b.pick(x, -3, time), -2, direction, 1));
      steps[time] = cell.h;
    }
    results[0].push_back(b.stack(steps, -3));
    results[1].push_back(cell.h);
    results[2].push_back(cell.c);
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) b.replace(&node.outputs[i], b.concat(results.at(i), -2));
}

}  // namespace

void spell_out(Graph& graph) {
  rewrite(graph, general_rules());
  rewrite(graph,
          joined(product_rules(), {{"slopes_apart", slopes_apart}, {"extreme_as_reduction", extreme_as_reduction}}));
  Rebuild b(graph);
  b.run(graph.take_nodes(), [&](Node& node) { unroll(b, node); });
  graph.compute_constants();
}

}  // namespace legato::fixed
