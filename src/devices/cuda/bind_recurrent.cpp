#include "devices/cuda/binder.hpp"

namespace legato::cuda {

void Binder::bind(const op::Recurrent& op) {
  const PerAxis extents = output_extents();
  const int time = static_cast<int>(extents.size()) - 3;
  const Index sequences = element_count(part(extents, 0, time));
  const Index steps = extents[time];
  const Index directions = extents[time + 1];
  const Index size = extents[time + 2];
  RecurrentParams params{op.cell, op.directions[0], op.reset_after_product, op.coupled_gates, op.clip};
  for (Index i = 0; i < directions; ++i) params.reverse |= std::uint64_t{op.directions[i].reverse} << i;
  params.gates = narrow_index(op.gates());
  params.end = params.steps = narrow_index(steps);
  params.runs = narrow_index(sequences * directions);
  params.runs_per_block = narrow_index(std::max<Index>(kThreads / size, 1));
  params.directions = Divisor(directions);
  params.size = Divisor(size);

  const auto floats = [&](std::size_t i) { return arranged(input(i), axis_range(0, source(i)->rank()), DType::f32); };
  const auto given = as_view(op::Recurrent::projected);
  const View x = given && given->is_dense() ? *given : floats(op::Recurrent::projected);
  const View hidden = floats(op::Recurrent::hidden);
  const View memory = op.cell == op::Recurrent::lstm ? view(op::Recurrent::memory) : hidden;
  params.memory_walk = walk_of<1>(loops_over(axis_range(0, memory.rank()), memory));
  std::optional<View> extras;
  std::optional<View> lengths;
  std::vector<View> reads{x, hidden, memory};
  if (!input(op::Recurrent::extras).pieces.empty()) reads.push_back(*(extras = floats(op::Recurrent::extras)));
  if (op.has_lengths) reads.push_back(*(lengths = dense(node_->inputs.size() - 1)));
  const View y = schedule_.allocate(DType::f32, extents);
  const View last = schedule_.allocate(DType::f32, hidden.extents);
  const View carry = schedule_.allocate(DType::f32, hidden.extents);

  const auto add_steps = [&](const View& weights_or_sums, bool are_sums) {
    const auto encode = [=](const Task&, Encoder& encoder) {
      RecurrentParams p = params;
      p.x = operand_of(x, encoder);
      p.extras = operand_of(extras, encoder);
      p.lengths = operand_of(lengths, encoder);
      p.hidden = operand_of(hidden, encoder);
      p.memory = operand_of(memory, encoder);
      p.y = operand_of(y, encoder);
      p.last = operand_of(last, encoder);
      p.carry = operand_of(carry, encoder);
      (are_sums ? p.sums : p.weights) = operand_of(weights_or_sums, encoder);
      encoder.step(p);
    };
    schedule_.add({.reads = joined(reads, {weights_or_sums}),
                   .writes = {y, last, carry},
                   .encode = encode,
                   .may_fail = op.has_lengths});
  };

  // A product for each step is worth its launches where the weights are many, and many sequences share them.
  constexpr Index kMostSteps = 512;
  constexpr Index kSmallestShared = 64;
  const bool is_large = context_.settings.libraries == Settings::always ||
                        (size >= kSmallestShared && (steps == 1 || sequences * size >= 512));
  const Mosaic weights = input(op::Recurrent::weights).transposed({0, 2, 1});
  if (!is_large || !wants_library(sequences * op.gates() * size * size) || steps > kMostSteps || op.has_lengths ||
      (op.cell == op::Recurrent::gru && !op.reset_after_product)) {
    add_steps(arranged(weights, {0, 1, 2}, DType::f32), false);
  } else {
    const View history = y.refined({sequences, steps, directions, size});
    for (params.begin = 0; params.begin < steps; ++params.begin) {
      params.end = params.begin + 1;
      Mosaic before = hidden.refined({sequences, directions, size});
      for (Index i = 0; params.begin > 0 && i < directions; ++i) {
        const Index position = op.directions[i].reverse ? steps - params.begin : params.begin - 1;
        const View own = history.sliced(1, position, 1).sliced(2, i, 1).refined({sequences, 1, size});
        if (i == 0) before = own;
        else before.append(own, 1);
      }
      add_steps(multiply(before.transposed({1, 0, 2}), weights, {}, true), true);
    }
  }
  if (op.cell == op::Recurrent::lstm) define(carry, 2);
  define(last, 1);
  define(y);
}

}  // namespace legato::cuda
