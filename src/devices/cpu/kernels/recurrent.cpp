#include <algorithm>

#include "devices/cpu/kernels/cell.hpp"
#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMaxRows = kRegisters >= 32 ? 4 : 2;

/// One step of one direction. Each vector of units gets its gates' sums and its new state in one go.
template <RecurrentParams::Cell kCell, bool kNarrow>
struct Step {
  static constexpr int kGates = gate_count(kCell);
  static constexpr Index kVector = kNarrow ? kLanes / 2 : kLanes;  ///< The floats that one of weights takes.
  Cell<kCell> cell;
  Index size;
  const float* weights;
  Rows<const float> x, hidden, memory;
  Rows<float> y, carry;

  HWY_INLINE const float* weights_for(Index unit) const {
    return weights + unit / kLanes * RecurrentParams::block_size(size, kGates, kLanes, kNarrow);
  }
  HWY_INLINE V input(Index row, Index which, Index unit) const { return hn::LoadU(d, x[row] + which * size + unit); }
  HWY_INLINE V bias(Index unit) const { return hn::LoadU(d, weights_for(unit) + size * kGates * kVector + 2 * kLanes); }
  HWY_INLINE V read(const float* state, Index unit) const {
    return size - unit >= kLanes ? hn::LoadU(d, state + unit) : hn::LoadN(d, state + unit, size - unit);
  }
  HWY_INLINE void write(V value, float* state, Index unit) const { store_first(value, state + unit, size - unit); }

  /// The input's share of `kCount` gates from `first` on, plus their products with `state`.
  template <int kRows, int kCount, class State>
  HWY_INLINE Tile<kRows, kCount> sums(const State& state, Index row, int first, Index unit) const {
    Tile<kRows, kCount> tile;
    tile.each([&](V& sum, int r, int g) LEGATO_INLINE {
      sum = kCell == RecurrentParams::gru_reset_after && g == 2 ? bias(unit) : input(row + r, first + g, unit);
    });
    const float* rows[kRows];
    for (int r = 0; r < kRows; ++r) rows[r] = state[row + r];
    tile.template multiply_add<kNarrow>(rows, 0, 1, weights_for(unit) + first * kVector, kGates * kVector,
                                        kPanelVectors * kVector, size);
    return tile;
  }

  HWY_INLINE void finish(const V* gates, Index row, Index unit) const {
    constexpr bool kIsLstm = kCell == RecurrentParams::lstm;
    V other = kIsLstm ? read(memory[row], unit) : input(row, kGates - 1, unit);
    write(cell.next(gates, read(hidden[row], unit), other), y[row], unit);
    if (kIsLstm) write(other, carry[row], unit);
  }

  template <int kRows>
  HWY_INLINE void advance(Index row, Index unit) const {
    if constexpr (kCell == RecurrentParams::gru_reset_before) {
      const auto update = sums<kRows, 1>(hidden, row, 0, unit);
      const auto candidate = sums<kRows, 1>(carry, row, 2, unit);
      for (int r = 0; r < kRows; ++r) {
        const V gates[] = {update.sums[r][0], hn::Zero(d), candidate.sums[r][0]};
        finish(gates, row + r, unit);
      }
    } else {
      const auto tile = sums<kRows, kGates>(hidden, row, 0, unit);
      HWY_UNROLL(4)
      for (int r = 0; r < kRows; ++r) finish(tile.sums[r], row + r, unit);
    }
  }

  template <int kRows>
  HWY_INLINE void reset(Index row, Index unit) const {
    const auto tile = sums<kRows, 1>(hidden, row, 1, unit);
    for (int r = 0; r < kRows; ++r)
      write(hn::Mul(cell.gate(tile.sums[r][0]), read(hidden[row + r], unit)), carry[row + r], unit);
  }

  template <class Visit>
  HWY_INLINE void each_tile(Index batch, const Visit& visit) const {
    for (Index unit = 0; unit < size; unit += kLanes) {
      Index row = 0;
      for (; row + kMaxRows <= batch; row += kMaxRows) visit(std::integral_constant<int, kMaxRows>(), row, unit);
      for (; row < batch; ++row) visit(std::integral_constant<int, 1>(), row, unit);
    }
  }

  HWY_INLINE void run(Index batch) const {
    if constexpr (kCell == RecurrentParams::gru_reset_before)
      each_tile(batch, [&](auto rows, Index row, Index unit) LEGATO_INLINE { reset<rows>(row, unit); });
    each_tile(batch, [&](auto rows, Index row, Index unit) LEGATO_INLINE { advance<rows>(row, unit); });
  }
};

template <RecurrentParams::Cell kCell, bool kNarrow>
void run_in_tiles(const RecurrentParams& p, const Memory& memory) {
  constexpr int kGates = gate_count(kCell);
  const Index width = p.directions * p.size;
  const Index weights_per_direction =
      (p.size + kLanes - 1) / kLanes * RecurrentParams::block_size(p.size, kGates, kLanes, kNarrow);

  const auto step = [&](Index i, Index direction) LEGATO_INLINE {
    const Index forward = p.is_reversed(direction) ? -1 : 1;
    const Index position = (forward > 0 ? i : p.steps - 1 - i) * width + direction * p.size;
    const Rows<float> y{memory.at(p.y) + position, p.steps * width};
    const Rows<float> carry{memory.at(p.carry) + direction * p.size, width};
    const auto initial = [&](const RecurrentParams::Initial& state) {
      return Rows<const float>{memory.at(state.address) + direction * state.direction_stride, state.batch_stride};
    };
    const Step<kCell, kNarrow> cell{
        .cell = {p.activations},
        .size = p.size,
        .weights = memory.at(p.weights) + direction * weights_per_direction,
        .x = {memory.at(p.x) + position * kGates, y.stride * kGates},
        .hidden = i == 0 ? initial(p.hidden) : Rows<const float>{y.first - forward * width, y.stride},
        .memory = i == 0 ? initial(p.memory) : Rows<const float>{carry.first, carry.stride},
        .y = y,
        .carry = carry};
    cell.run(p.batch);
  };

  // Small layers wait on each step's result, so their directions take turns and overlap. Large
  // ones finish one direction while its weights are in the cache.
  constexpr Index kSmallWeights = 4096;
  const Range own = memory.share(p.directions);
  const Index together = weights_per_direction <= kSmallWeights ? own.size() : 1;
  for (Index first = own.begin; first < own.end; first += together)
    for (Index i = 0; i < p.steps; ++i)
      for (Index direction = first; direction < first + together; ++direction) step(i, direction);
}

template <bool kNarrow>
constexpr std::array kLayers{
    run_in_tiles<RecurrentParams::rnn, kNarrow>, run_in_tiles<RecurrentParams::gru_reset_before, kNarrow>,
    run_in_tiles<RecurrentParams::gru_reset_after, kNarrow>, run_in_tiles<RecurrentParams::lstm, kNarrow>};

void run_layer(const RecurrentParams& p, const Memory& memory) {
  (p.size <= kLanes ? run_in_registers : (p.is_narrow ? kLayers<true> : kLayers<false>)[p.cell])(p, memory);
}

RecurrentParams with_rows(RecurrentParams p, Range rows) {
  const Index width = p.directions * p.size;
  p.batch = rows.size();
  const auto skip = [&](Address& address, Index stride) {
    address.offset += rows.begin * stride * Index{sizeof(float)};
  };
  skip(p.x, p.steps * width * gate_count(p.cell));
  skip(p.y, p.steps * width);
  skip(p.hidden.address, p.hidden.batch_stride);
  skip(p.memory.address, p.memory.batch_stride);
  skip(p.carry, width);
  skip(p.last, width);
  return p;
}

/// One sequence of a batch whose sequences differ in length.
void run_sequence(const RecurrentParams& p, const Memory& memory, Index row, Index length) {
  if (length < 0 || length > p.steps) length_out_of_range(length, p.steps);
  const Index width = p.directions * p.size;
  RecurrentParams one = with_rows(p, {row, row + 1});
  one.steps = length;
  run_layer(one, memory);

  float* y = memory.at(one.y);
  std::fill(y + length * width, y + p.steps * width, 0.0F);
  if (length == 0) std::fill_n(memory.at(one.carry), width, 0.0F);
  for (Index direction = 0; direction < p.directions; ++direction) {
    const Index step = p.is_reversed(direction) ? 0 : HWY_MAX(length - 1, 0);
    std::copy_n(y + step * width + direction * p.size, p.size, memory.at(one.last) + direction * p.size);
  }
}

}  // namespace

void run(const RecurrentParams& p, const Memory& memory) {
  const auto* lengths = memory.at<std::int32_t>(p.lengths);
  // Threads share the directions if those go round, since each has weights of its own, and else the batch.
  const bool shares_directions = p.size > kLanes && (p.directions >= memory.parts || p.directions > p.batch);
  if (lengths == nullptr && (memory.parts == 1 || shares_directions)) return run_layer(p, memory);
  const Memory alone{memory.regions, memory.tables};
  const Range rows = memory.share(p.batch);
  if (lengths == nullptr && rows.size() > 0) run_layer(with_rows(p, rows), alone);
  for (Index row = rows.begin; lengths != nullptr && row < rows.end; ++row) run_sequence(p, alone, row, lengths[row]);
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
