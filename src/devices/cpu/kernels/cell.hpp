// What a recurrent cell makes of its gates' sums.
#pragma once

#include "devices/cpu/kernels/math.hpp"
#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

constexpr int gate_count(RecurrentParams::Cell cell) {
  if (cell == RecurrentParams::rnn) return 1;
  return cell == RecurrentParams::lstm ? 4 : 3;
}

template <RecurrentParams::Cell kCell>
struct Cell {
  static constexpr int kGates = gate_count(kCell);
  RecurrentParams::Activations activations;

  HWY_INLINE V gate(V x) const {
    if (HWY_LIKELY(!activations.hard_gates)) return math::sigmoid(x);
    const V line = hn::MulAdd(x, hn::Set(d, activations.alpha), hn::Set(d, activations.beta));
    return min_or_nan(max_or_nan(line, hn::Zero(d)), hn::Set(d, 1.0F));
  }
  HWY_INLINE static V squash(V x, bool is_relu) {
    return HWY_UNLIKELY(is_relu) ? max_or_nan(x, hn::Zero(d)) : math::tanh(x);
  }

  /// The next hidden state. `other` is a GRU's input to its candidate, or an LSTM's memory, which it updates.
  /// A GRU that resets before its product has done so already.
  HWY_INLINE V next(const V* sums, V hidden, V& other) const {
    if constexpr (kCell == RecurrentParams::rnn) {
      return squash(sums[0], activations.relu_candidate);
    } else if constexpr (kCell == RecurrentParams::lstm) {
      other = hn::MulAdd(gate(sums[2]), other, hn::Mul(gate(sums[0]), squash(sums[3], activations.relu_candidate)));
      return hn::Mul(gate(sums[1]), squash(other, activations.relu_output));
    } else {
      const V candidate =
          kCell == RecurrentParams::gru_reset_after ? hn::MulAdd(gate(sums[1]), sums[2], other) : sums[2];
      const V fresh = squash(candidate, activations.relu_candidate);
      return hn::MulAdd(gate(sums[0]), hn::Sub(hidden, fresh), fresh);
    }
  }
};

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
