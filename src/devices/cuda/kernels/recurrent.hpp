// RNN, GRU and LSTM layers. A thread takes one element of a state, with all of its gates.
#pragma once

#include "devices/cuda/kernels/access.hpp"

namespace legato::cuda {

/// One element of one run.
class CellElement {
 public:
  LEGATO_PORTABLE CellElement(const RecurrentParams& params, const Memory& memory, int element)
      : p(params), memory_(memory), element_(element), size_(p.size.count()), sequence_(element) {
    unit_ = p.size.take_remainder(sequence_);
    direction_ = p.directions.take_remainder(sequence_);
    const Index length = p.lengths.is_given() ? load<Index>(memory, p.lengths, sequence_) : p.steps;
    if (length >= 0 && length <= p.steps) length_ = static_cast<int>(length);
    else report(memory, Failure::length, length, p.steps);
  }

  /// What a GRU that resets before its product keeps of the state.
  LEGATO_PORTABLE void reset(int step) const {
    if (step >= length_) return;
    const float* state = state_before(step);
    *at(p.carry, element_) = gate(input(step, 1) + recurrence(1, state)) * state[unit_];
  }

  LEGATO_PORTABLE void advance(int step) const {
    if (step >= length_) {
      *at(p.y, row(step) * size_ + unit_) = 0;
      if (length_ == 0) *at(p.last, element_) = *at(p.carry, element_) = 0;
      return;
    }
    const float* state = state_before(step);
    const auto total = [&](int which) { return input(step, which) + recurrence(which, state); };
    float next = 0;
    if (p.cell == op::Recurrent::rnn) {
      next = candidate(total(0));
    } else if (p.cell == op::Recurrent::gru) {
      const float update = gate(total(0));
      const float past = p.resets_after_product ? gate(total(1)) * (recurrence(2, state) + extra(0))
                                                : recurrence(2, at(p.carry, element_ - unit_)) + extra(0);
      next = (1 - update) * candidate(input(step, 2) + past) + update * state[unit_];
    } else {
      float& kept = *at(p.carry, element_);
      const float old = step == 0 ? load(memory_, p.memory, p.memory_walk.offset(0, element_)) : kept;
      const float taken = gate(total(0) + extra(0) * old);
      const float retained = p.has_coupled_gates ? 1 - taken : gate(total(2) + extra(2) * old);
      kept = retained * old + taken * candidate(total(3));
      next = gate(total(1) + extra(1) * kept) * op::apply(p.activations.output, kept);
    }
    *at(p.y, row(position(step)) * size_ + unit_) = next;
    if (step == length_ - 1) *at(p.last, element_) = next;
  }

 private:
  LEGATO_PORTABLE float* at(const Operand& operand, int offset) const {
    return reinterpret_cast<float*>(locate(memory_, operand, offset).address);
  }
  LEGATO_PORTABLE int position(int step) const {
    return (p.reverse >> direction_ & 1) != 0 ? length_ - 1 - step : step;
  }
  LEGATO_PORTABLE int row(int time) const { return (sequence_ * p.steps + time) * p.directions.count() + direction_; }
  LEGATO_PORTABLE const float* state_before(int step) const {
    return step == 0 ? at(p.hidden, element_ - unit_) : at(p.y, row(position(step - 1)) * size_);
  }
  LEGATO_PORTABLE float input(int step, int which) const {
    return load(memory_, p.x, (row(position(step)) * p.gates + which) * size_ + unit_);
  }
  LEGATO_PORTABLE float extra(int which) const {
    const int count = p.cell == op::Recurrent::lstm ? 3 : 1;
    return p.extras.is_given() ? *at(p.extras, (direction_ * count + which) * size_ + unit_) : 0;
  }
  LEGATO_PORTABLE float recurrence(int which, const float* state) const {
    const int width = p.gates * size_;
    const int column = which * size_ + unit_;
    if (p.sums.is_given())
      return load(memory_, p.sums, (direction_ * p.directions.quotient(p.runs) + sequence_) * width + column);
    const float* weights = at(p.weights, direction_ * size_ * width + column);
    float sum = 0;
    for (int k = 0; k < size_; ++k) sum += state[k] * weights[k * width];
    return sum;
  }
  LEGATO_PORTABLE float limited(float x) const { return x < -p.clip ? -p.clip : x > p.clip ? p.clip : x; }
  LEGATO_PORTABLE float gate(float x) const { return op::apply(p.activations.gate, limited(x)); }
  LEGATO_PORTABLE float candidate(float x) const { return op::apply(p.activations.candidate, limited(x)); }

  const RecurrentParams& p;
  const Memory& memory_;
  int element_, size_, sequence_, direction_ = 0, unit_ = 0, length_ = 0;
};

template <class Block>
LEGATO_PORTABLE void run(const RecurrentParams& p, const Memory& memory, const Block& block) {
  const int first = block.index() * p.runs_per_block;
  const int count = (p.runs - first < p.runs_per_block ? p.runs - first : p.runs_per_block) * p.size.count();
  const auto element = [&](int i) { return CellElement(p, memory, first * p.size.count() + i); };
  for (int step = p.begin; step < p.end; ++step) {
    if (p.cell == op::Recurrent::gru && !p.resets_after_product)
      block.each(count, [&](int i) { element(i).reset(step); });
    block.each(count, [&](int i) { element(i).advance(step); });
  }
}

}  // namespace legato::cuda
