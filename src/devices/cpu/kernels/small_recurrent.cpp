// Recurrent layers whose state is one vector. It never leaves its register, since such a layer's
// time is that of the chain of operations from one step's result to the next.
#include "devices/cpu/kernels/cell.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

/// One direction of one sequence.
struct Track {
  const float* x;
  const float* weights;
  float* y;
  float* carry;
  Index x_step, y_step;
  V hidden, memory;
};

template <RecurrentParams::Cell kCell>
class SmallLayer {
 public:
  HWY_INLINE SmallLayer(const RecurrentParams& p, const Memory& memory) : p_(p), memory_(memory), cell_{p.activations} {
    first_lanes_ = hn::Zero(di);
    for (Index first = p.depth; first < p.size; first += p.depth) {
      const auto lane = hn::Set(di, static_cast<int>(first));
      first_lanes_ = hn::IfThenElse(hn::Lt(hn::Iota(di, 0), lane), first_lanes_, lane);
    }
  }

  HWY_INLINE void run() {
    Index left = p_.batch * p_.directions;
    if constexpr (kRegisters >= 32) {
      for (; left >= 4 && p_.steps > 1; left -= 4) run_tracks<4>();
    }
    for (; left >= 2; left -= 2) run_tracks<2>();
    if (left > 0) run_tracks<1>();
  }

 private:
  static constexpr int kGates = gate_count(kCell);

  HWY_INLINE Track next_track() {
    const Index width = p_.directions * p_.size;
    const Index step = p_.is_reversed(direction_) ? -width : width;
    const Index first = (row_ * p_.steps + (step < 0 ? p_.steps - 1 : 0)) * width + direction_ * p_.size;
    const auto initial = [&](const RecurrentParams::Initial& state) LEGATO_INLINE {
      return hn::LoadN(d, memory_.at(state.address) + row_ * state.batch_stride + direction_ * state.direction_stride,
                       p_.size);
    };
    const Track track{.x = memory_.at(p_.x) + first * kGates,
                      .weights = memory_.at(p_.weights) + direction_ * (p_.depth + 1) * kGates * kLanes,
                      .y = memory_.at(p_.y) + first,
                      .carry = memory_.at(p_.carry) + row_ * width + direction_ * p_.size,
                      .x_step = step * kGates,
                      .y_step = step,
                      .hidden = initial(p_.hidden),
                      .memory = kCell == RecurrentParams::lstm ? initial(p_.memory) : hn::Zero(d)};
    if (++direction_ == p_.directions) {
      direction_ = 0;
      ++row_;
    }
    return track;
  }

  template <int kCount, class Visit>
  HWY_INLINE static void each(const Visit& visit) {
    HWY_UNROLL(4)
    for (int i = 0; i < kCount; ++i) visit(i);
  }

  /// Adds the products of `states` with the weights of some gates. Even and odd terms have sums of their own, which
  /// halves the chain.
  template <int kFirst, int kLast, int kTracks>
  HWY_INLINE void add_products(const Track (&tracks)[kTracks], const V (&states)[kTracks],
                               V (&sums)[kTracks][kGates]) const {
    V odd[kTracks][kGates];
    auto sources = first_lanes_;
    const auto add_term = [&](Index k, V(&to)[kTracks][kGates]) LEGATO_INLINE {
      const auto lanes = hn::IndicesFromVec(d, sources);
      sources = hn::Add(sources, hn::Set(di, 1));
      each<kTracks>([&](int t) LEGATO_INLINE {
        const V unit = hn::TableLookupLanes(states[t], lanes);
        each<kLast - kFirst>([&](int g) LEGATO_INLINE {
          to[t][kFirst + g] =
              hn::MulAdd(unit, hn::LoadU(d, tracks[t].weights + (k * kGates + kFirst + g) * kLanes), to[t][kFirst + g]);
        });
      });
    };
    each<kTracks>([&](int t) LEGATO_INLINE { each<kGates>([&](int g) LEGATO_INLINE { odd[t][g] = hn::Zero(d); }); });
    Index k = 0;
    for (; k + 2 <= p_.depth; k += 2) {
      add_term(k, sums);
      add_term(k + 1, odd);
    }
    if (k < p_.depth) add_term(k, sums);
    each<kTracks>([&](int t) LEGATO_INLINE {
      each<kLast - kFirst>(
          [&](int g) LEGATO_INLINE { sums[t][kFirst + g] = hn::Add(sums[t][kFirst + g], odd[t][kFirst + g]); });
    });
  }

  template <int kTracks>
  HWY_INLINE void advance(Track (&tracks)[kTracks], Index size) const {
    V sums[kTracks][kGates];
    V states[kTracks];
    each<kTracks>([&](int t) LEGATO_INLINE {
      Track& track = tracks[t];
      each<kGates>([&](int g) LEGATO_INLINE { sums[t][g] = hn::LoadU(d, track.x + g * size); });
      if constexpr (kCell == RecurrentParams::gru_reset_after) {
        track.memory = sums[t][2];
        sums[t][2] = hn::LoadU(d, track.weights + (p_.depth * kGates + 2) * kLanes);
      }
      states[t] = track.hidden;
    });
    if constexpr (kCell == RecurrentParams::gru_reset_before) {
      add_products<0, 2>(tracks, states, sums);
      each<kTracks>([&](int t) LEGATO_INLINE { states[t] = hn::Mul(states[t], cell_.gate(sums[t][1])); });
      add_products<2, 3>(tracks, states, sums);
    } else {
      add_products<0, kGates>(tracks, states, sums);
    }
    each<kTracks>([&](int t) LEGATO_INLINE {
      Track& track = tracks[t];
      track.hidden = cell_.next(sums[t], track.hidden, track.memory);
      store_first(track.hidden, track.y, size);
      track.x += track.x_step;
      track.y += track.y_step;
    });
  }

  template <int kTracks>
  HWY_INLINE void run_tracks() {
    Track tracks[kTracks];
    each<kTracks>([&](int t) LEGATO_INLINE { tracks[t] = next_track(); });
    const Index size = p_.size;
    for (Index left = p_.steps; left > 0; --left) advance(tracks, size);
    if (kCell == RecurrentParams::lstm)
      each<kTracks>([&](int t) LEGATO_INLINE { store_first(tracks[t].memory, tracks[t].carry, size); });
  }

  const RecurrentParams p_;  // A copy, which no store can be thought to change.
  const Memory memory_;
  Cell<kCell> cell_;
  hn::Vec<decltype(di)> first_lanes_;  // For each lane, the first of its own layer.
  Index row_ = 0, direction_ = 0;
};

template <RecurrentParams::Cell kCell>
void run_cell(const RecurrentParams& p, const Memory& memory) {
  SmallLayer<kCell>(p, memory).run();
}

}  // namespace

void run_in_registers(const RecurrentParams& p, const Memory& memory) {
  constexpr std::array kCells{run_cell<RecurrentParams::rnn>, run_cell<RecurrentParams::gru_reset_before>,
                              run_cell<RecurrentParams::gru_reset_after>, run_cell<RecurrentParams::lstm>};
  kCells[p.cell](p, memory);
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
