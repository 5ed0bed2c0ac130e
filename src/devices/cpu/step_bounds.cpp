#include "devices/cpu/step_bounds.hpp"

#include "devices/cpu/weights.hpp"

namespace legato::cpu {
namespace {

/// Of any size or offset, so that a few of them can be multiplied or added.
constexpr Index kLargest = Index{1} << 44;
constexpr Index kLongestAxis = Index{1} << 30;

void expect(bool condition) { require(condition, "a parameter is out of range"); }

Index bounded(Index value, Index least, Index most) {
  expect(value >= least && value <= most);
  return value;
}

/// The offsets that a walk reaches.
struct Walk {
  Index low = 0, high = 0;
  Index positions = 1;
  Index grain = 0;  ///< They are all multiples of it.

  /// Whether it has so many positions that some must repeat. Otherwise its time is bounded by its memory.
  bool is_crowded() const { return positions > high - low + 1; }

  Walk at(Index offset) const {
    return {bounded(low + bounded(offset, -kLargest, kLargest), -kLargest, kLargest), high + offset, positions,
            std::gcd(grain, offset)};
  }

  Walk along(Index count, Index stride = 1) const {
    Walk next = *this;
    Index length = 0;
    expect(count >= 1 && !__builtin_mul_overflow(positions, count, &next.positions) && next.positions <= kLargest &&
           !__builtin_mul_overflow(count - 1, bounded(stride, -kLargest, kLargest), &length));
    (length < 0 ? next.low : next.high) += bounded(length, -kLargest, kLargest);
    if (count > 1) next.grain = grain == 1 ? 1 : std::gcd(grain, stride);
    return next;
  }

  template <std::size_t kOperands>
  Walk along(const Loop<kOperands>& loop, int operand) const {
    return along(loop.count, loop.stride[operand]);
  }

  template <std::size_t kOperands>
  Walk along(std::span<const Loop<kOperands>> loops, int operand) const {
    Walk next = *this;
    for (const Loop<kOperands>& loop : loops) next = next.along(loop, operand);
    return next;
  }

  /// Like `along`, for elements that are not visited one by one at each position.
  Walk run(Index count, Index stride = 1) const {
    Walk next = Walk{low, high}.along(count, stride);
    return {next.low, next.high, positions, grain};
  }
};

class Bounds {
 public:
  Bounds(const StepList& list, const Plan& plan, const Kernels& kernels,
         const std::function<void(const Access&)>& visit)
      : list_(list), plan_(plan), lanes_(kernels.lanes), store_(kernels), visit_(visit) {}

  void check_all(Table<Fetch> fetches) {
    fetch_count_ = fetches.size;
    for (const Fetch& fetch : table(fetches)) {
      expect(fetch.rows > 0 && fetch.run > 0);
      read(fetch.base, {}, 1);
      if (!is_null(fetch.turn)) read(fetch.turn, {}, sizeof(Index));
    }
    for (step_ = 0; step_ < std::ssize(list_.steps); ++step_)
      check_as<CopyParams, RingCopyParams, TurnParams, GatherParams, PointwiseParams, ProductParams, CrossedParams,
               DotsParams, PackParams, IntegerParams, WinogradInParams, WinogradOutParams, DepthwiseParams,
               RecurrentParams, FourierParams, ReduceParams, SoftmaxParams, NormalizeParams>(list_.steps[step_]);
  }

 private:
  template <class... Params>
  void check_as(const StepList::Step& step) const {
    expect(((step.kernel == static_cast<std::uint8_t>(Params::id) &&
             (check(table(Table<Params>{step.params, 1})[0]), true)) ||
            ...));
  }

  template <class T>
  std::span<const T> table(Table<T> own) const {
    require(own.offset % alignof(T) == 0 && own.offset + own.size * sizeof(T) <= list_.tables.size(),
            "a table is outside the plan");
    return list_[own];
  }

  template <class T>
  std::span<const T> loops(Table<T> own) const {
    expect(own.size + std::size_t{2} <= kMaxLoops);
    return table(own);
  }

  static bool is_null(const Address& address) { return address.region == 0 && address.offset == 0; }
  Index padded(Index count) const { return round_up(bounded(count, 1, kLargest), lanes_); }
  void need_temporary(Index floats) const { expect(floats <= list_.temporary_floats); }

  void touch(const Address& address, const Walk& walk, Index size, bool writes, Index alignment = 0) const {
    expect(!is_null(address) && !(writes && walk.is_crowded()));
    visit_({step_, address, bounded(walk.low, -kLargest, kLargest) * size,
            (bounded(walk.high, -kLargest, kLargest) + 1) * size, std::max(size, alignment), writes});
  }
  void read(const Address& address, const Walk& walk, Index size = sizeof(float)) const {
    touch(address, walk, size, false);
  }
  void write(const Address& address, const Walk& walk, Index size = sizeof(float)) const {
    touch(address, walk, size, true);
  }
  /// In whole, aligned vectors.
  void touch_vectors(const Address& address, const Walk& starts, Index floats, bool writes) const {
    expect(starts.grain % lanes_ == 0);
    touch(address, starts.run(floats), sizeof(float), writes, lanes_ * Index{sizeof(float)});
  }

  static Index element_size(Index size) {
    expect(std::has_single_bit<std::uint64_t>(size) && size <= 8);
    return size;
  }

  /// Returns the elements of its frames. Its turn is always a whole number of those.
  Index frame_of_ring(const Address& turn, Index size) const {
    const StateLayout::Slot& slot = ring_with(turn, size);
    return slot.strides[slot.ring.value()];
  }

  const StateLayout::Slot& ring_with(const Address& turn, Index size) const {
    const auto slot = std::ranges::find_if(
        plan_.state->slots, [&](const StateLayout::Slot& own) { return own.ring && own.turn == turn.offset; });
    expect(slot != plan_.state->slots.end() && turn.region == plan_.regions.state(0) &&
           size == element_count(slot->shape));
    return *slot;
  }

  void expect_ring_start(const Address& start, const Address& turn, Index size, Index bytes) const {
    const StateLayout::Slot& slot = ring_with(turn, size);
    expect(start.region == turn.region && start.offset == slot.offset && std::cmp_equal(bytes, size_of(slot.dtype)));
  }

  Walk side_of(const CopyParams& p, int side) const {
    return Walk().along(loops(p.outer), side).along(p.rows, side).along(p.columns, side);
  }

  void check(const CopyParams& p) const {
    read(p.from, side_of(p, 0), element_size(p.element_size));
    write(p.to, side_of(p, 1), p.element_size);
  }

  void check(const RingCopyParams& p) const {
    const auto side = static_cast<int>(bounded(p.side, 0, 1));
    touch(side == 0 ? p.copy.to : p.copy.from, side_of(p.copy, 1 - side), element_size(p.copy.element_size), side == 0);
    expect_ring_start(side == 0 ? p.copy.from : p.copy.to, p.turn, p.size, p.copy.element_size);
    const Walk whole = side_of(p.copy, side);
    expect(!(side == 1 && whole.is_crowded()));
    expect(whole.low == 0 && bounded(p.start, 0, p.size) + whole.high < p.size);
    // What does not wrap round must fit between two places that the seam can be at.
    Index unit = frame_of_ring(p.turn, p.size);
    Index inner = whole.high;
    if (p.along >= 0) {
      const auto outer = loops(p.copy.outer);
      const Index past = bounded(p.along, 0, std::ssize(outer) + 1) - std::ssize(outer);
      const Loop<2>& along = past < 0 ? outer[p.along] : past == 0 ? p.copy.rows : p.copy.columns;
      unit = std::gcd(unit, bounded(along.stride[side], 1, p.size));
      inner -= (along.count - 1) * along.stride[side];
    }
    expect(p.start % unit + inner < unit);
  }

  void check(const TurnParams& p) const { expect(bounded(p.by, 0, p.size) % frame_of_ring(p.turn, p.size) == 0); }

  void check(const GatherParams& p) const {
    const auto walk = [&](int operand) { return Walk().along(loops(p.outer), operand).along(p.inner, operand); };
    expect(p.index_size == 4 || p.index_size == 8);
    read(p.data, walk(0).run(p.length, p.stride).run(p.run), element_size(p.element_size));
    read(p.indices, walk(1), p.index_size);
    write(p.to, walk(2).run(p.run), p.element_size);
  }

  void check(const PointwiseParams& p) const {
    const auto operands = table(p.operands);
    const auto counts = loops(p.outer_counts);
    const auto strides = table(p.outer_strides);
    expect(p.loads <= operands.size() && operands.size() <= p.slots && p.slots <= PointwiseParams::kMaxSlots &&
           strides.size() == operands.size() * counts.size());
    const Index block = bounded(p.block_rows, 1, kLongestAxis) * bounded(p.block_columns, 1, kLongestAxis);
    expect(bounded(p.slot_stride, block + lanes_, kLargest) % lanes_ == 0);
    need_temporary(p.slots * p.slot_stride);
    for (const PointwiseParams::Instruction& instruction : table(p.code))
      expect(instruction.opcode < Opcode::load && instruction.result >= p.loads && instruction.result < p.slots &&
             std::ranges::max(instruction.operands) < p.slots);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      const auto& [address, row_stride, column_stride, access] = operands[i];
      const bool has_whole_rows = p.block_columns == p.columns;
      if (access == PointwiseParams::direct)
        expect(column_stride == 1 && (p.block_rows == 1 || (row_stride == p.columns && has_whole_rows)));
      if (access == PointwiseParams::periodic)
        expect(row_stride == 0 && has_whole_rows && std::has_single_bit<std::uint64_t>(p.columns));
      constexpr std::array<Index, PointwiseParams::i16 + 1> kSizes{4, 4, 4, 4, 4, 1, 2, 1, 1, 2, 2};
      const Index size = kSizes[bounded(access, 0, PointwiseParams::i16)];
      Walk walk = Walk().along(p.rows, row_stride).along(p.columns, column_stride);
      for (std::size_t loop = 0; loop < counts.size(); ++loop) {
        expect(strides[i * counts.size() + loop] % size == 0);
        walk = walk.along(counts[loop], strides[i * counts.size() + loop] / size);
      }
      touch(address, walk, size, i >= p.loads);
    }
  }

  void check(const Epilogue& epilogue, const Walk& addends, const Walk& groups, Index columns,
             Index unit = sizeof(float)) const {
    if (!is_null(epilogue.addend)) read(epilogue.addend, addends.run(padded(columns)), unit);
    for (const Address* own : {&epilogue.bias, &epilogue.slope})
      if (!is_null(*own)) read(*own, groups.run(padded(columns)));
  }

  /// Returns its rows.
  Index check(const ProductParams& p, Arithmetic arithmetic = Arithmetic::plain,
              Index result_size = sizeof(float)) const {
    const Index unit = is_whole(arithmetic) ? 1 : sizeof(float);
    const bool takes_chunks = arithmetic != Arithmetic::plain;
    const auto batches = [&](int operand) { return Walk().along(loops(p.batches), operand); };
    const auto rows = [&](int operand) { return batches(operand).along(loops(p.rows), operand); };
    const bool is_dot = bounded(p.mode, 0, ProductParams::ring) == ProductParams::dot;
    expect(p.rows.size > 0 && p.end_fetch <= fetch_count_ &&
           (is_dot || !(takes_chunks || p.is_narrow || p.skips_zeros)));
    bounded(p.block_rows, 1, ProductParams::kMostBlockRows);
    bounded(p.packed_rows, takes_chunks || p.is_narrow ? 1 : 0, kLongestAxis);
    bounded(p.columns, 1, kLongestAxis);
    expect(rows(1).grain * unit % result_size == 0);
    touch(p.c, rows(1).run(p.columns * result_size / unit), unit, true, result_size);
    check(p.epilogue, rows(2), batches(4), p.columns, unit);

    Walk taps{kLargest, -kLargest};
    Index depth = 0;
    Index b_rows = 0;
    for (const ProductParams::Tap& tap : table(p.taps)) {
      const Walk own = Walk()
                           .at(tap.a_offset)
                           .run(std::max<Index>(bounded(tap.depth, is_dot ? 0 : 1, kLongestAxis), 1),
                                !is_dot        ? 0
                                : takes_chunks ? 1
                                               : p.depth_stride);
      taps = {std::min(taps.low, own.low), std::max(taps.high, own.high), 1, std::gcd(taps.grain, tap.a_offset)};
      depth += tap.depth;
      b_rows = std::max(b_rows, bounded(tap.b_row, 0, kLongestAxis) + (is_dot ? tap.depth : 1));
    }
    expect(depth == p.depth);
    // To skip zeros, the kernel lists the terms and the taps on its stack. A tap may have no terms.
    expect(!p.skips_zeros ||
           (p.depth_stride == 1 && std::max<Index>(depth, p.taps.size) <= ProductParams::kDeepestSparse));
    const Walk starts = rows(0);
    const Walk a = p.taps.size == 0
                       ? Walk()
                       : Walk{starts.low + taps.low, starts.high + taps.high, 1, std::gcd(starts.grain, taps.grain)};
    read(p.a, a.run(is_whole(arithmetic) ? kSlack : is_dot ? 1 : padded(p.columns)), unit);
    if (p.mode == ProductParams::ring) {
      expect_ring_start(p.ring_start, p.turn, p.ring_size, sizeof(float));
      const Walk inside = a.at((bounded(p.a.offset, 0, kLargest) - p.ring_start.offset) / Index{sizeof(float)});
      expect(p.a.region == p.turn.region && inside.low >= 0 && inside.high < p.ring_size &&
             std::gcd(inside.grain, frame_of_ring(p.turn, p.ring_size)) % p.columns == 0);
    } else {
      expect(is_null(p.ring_start));
    }

    if (p.packed_rows == 0) read(p.b, batches(3).run(std::max<Index>(b_rows, 1), p.b_stride).run(padded(p.columns)));
    else {
      expect(b_rows <= p.packed_rows);
      const Index floats = store_.packed_size(p.packed_rows, p.columns, arithmetic, bounded(p.is_narrow, 0, 1) != 0);
      if (takes_chunks) touch_vectors(p.b, batches(3), floats, false);
      else read(p.b, batches(3).run(floats));
    }
    if (p.is_narrow && !takes_chunks && p.widening_rows <= p.block_rows)
      need_temporary(p.packed_rows * store_.panel_width());
    return starts.positions;
  }

  void check(const CrossedParams& p) const {
    need_temporary(p.temporary_floats(check(p, Arithmetic::crossed), store_.panel_width()));
  }

  void check(const DotsParams& p) const {
    expect(takes_dots(p.arithmetic));
    need_temporary(p.temporary_floats(check(p, p.arithmetic)));
  }

  void check(const PackParams& p) const {
    const auto matrices = [&](int side) { return Walk().along(loops(p.matrices), side); };
    read(p.from,
         matrices(0).run(bounded(p.rows, 1, kLongestAxis), p.stride).run(padded(bounded(p.columns, 1, kLongestAxis))));
    touch_vectors(p.to, matrices(1), store_.packed_size(p.rows, p.columns, Arithmetic::int16, false), true);
  }

  void check(const Rescale& p, const Walk& groups, Index columns) const {
    expect(p.zero >= 0 && p.zero <= UINT8_MAX &&
           is_null(p.scale) == (bounded(p.result, 0, Rescale::levels_as_reals) == Rescale::sums));
    for (const Address* own : {&p.scale, &p.offset})
      if (!is_null(*own)) read(*own, groups.run(padded(columns)));
  }

  void check(const IntegerParams& p) const {
    expect(is_whole(p.arithmetic) && p.arithmetic <= Arithmetic::pairs);
    check(p.rescale, Walk().along(loops(p.batches), 4), p.columns);
    need_temporary(p.temporary_floats(check(p, p.arithmetic, p.rescale.element_size())));
  }

  /// Returns the walks over the pixels of its data, and of an addend.
  std::pair<Walk, Walk> check_tiles(const WinogradParams& p, bool writes) const {
    const auto& [down, across] = p.axes;
    expect(down.points == 1 ? across.points == 6 || across.points == 8
                            : down.points == across.points && (down.points == 4 || down.points == 6));
    expect(p.pitch == padded(bounded(p.channels, 1, kLongestAxis)));
    need_temporary(p.pitch);
    std::pair walks(Walk().along(loops(p.batches), 0), Walk().along(loops(p.batches), 2));
    for (const WinogradAxis& axis : p.axes) {
      bounded(axis.step, 1, axis.points);
      bounded(axis.dilation, 1, kLongestAxis);
      bounded(axis.before, writes ? -kLargest : 0, writes ? kLargest : 0);
      walks = {walks.first.along(axis.length, axis.stride), walks.second.along(axis.length, axis.addend_stride)};
    }
    const Index floats =
        Walk().along(down.tiles).along(across.tiles).along(down.points * across.points * p.pitch).positions;
    touch_vectors(p.tiles, Walk().along(loops(p.batches), 1), floats, writes);
    return walks;
  }

  void check(const WinogradInParams& p) const { read(p.data, check_tiles(p, true).first.run(p.pitch)); }

  void check(const WinogradOutParams& p) const {
    const auto [pixels, addends] = check_tiles(p, false);
    write(p.data, pixels.run(p.channels));
    check(p.epilogue, addends, {}, p.channels);
  }

  void check(const DepthwiseParams& p) const {
    const auto strips = [&](int operand) { return Walk().along(loops(p.strips), operand); };
    const Index segment = DepthwiseParams::kSegments[bounded(p.segment, 0, DepthwiseParams::kSegments.size() - 1)];
    bounded(p.strip, 0, DepthwiseParams::kStrips.size() - 1);
    bounded(p.across.step, 1, 2);
    Walk x{strips(0).low, strips(0).high};
    Walk y{strips(1).low, strips(1).high};
    Walk addends{strips(2).low, strips(2).high};
    for (int operand = 3; const DepthwiseParams::Axis* axis : {&p.down, &p.across}) {
      for (const Index number : {axis->size, axis->step, axis->dilation, axis->count}) bounded(number, 1, kLongestAxis);
      bounded(axis->before, -kLargest, kLargest);
      const Walk starts = strips(operand++);
      expect(starts.low >= 0 && starts.high < axis->count);
      x = x.along(axis->length, axis->x_stride);
      y = y.along(axis->count, axis->y_stride);
      addends = addends.along(axis->count, axis->addend_stride);
    }
    expect(p.across.size % segment == 0 && (p.weights.offset == 0 ? is_null(p.weights) && segment <= 3 : segment >= 3));
    read(p.x, x.run(padded(p.channels)));
    check(p.rescale, {}, p.channels);
    expect(p.rescale.result == Rescale::sums ||
           (p.rescale.result == Rescale::levels && p.channels % lanes_ == 0 && !is_null(p.weights)));
    write(p.y, y.run(p.channels), p.rescale.element_size());
    if (!is_null(p.weights))
      read(p.weights, Walk().run(Walk().along(p.down.size).along(p.across.size).along(padded(p.channels)).positions));
    check(p.epilogue, addends, {}, p.channels);
  }

  void check(const RecurrentParams& p) const {
    const Index gates = std::array{1, 3, 3, 4}[bounded(p.cell, 0, RecurrentParams::lstm)];
    bounded(p.depth, bounded(p.size, 1, 1 << 20) > lanes_ ? p.size : 1, p.size);
    const Index states = Walk().along(p.batch).along(p.directions).along(p.size).positions;
    const Index all = Walk().along(states).along(p.steps).positions;
    read(p.x, Walk().run(all * gates - p.size + padded(p.size)));
    const bool is_narrow = bounded(p.is_narrow, 0, p.size > lanes_ ? 1 : 0) != 0;
    read(p.weights,
         Walk().run(Walk().along(p.directions).along(store_.recurrent_size(p.depth, gates, is_narrow)).positions));
    for (const RecurrentParams::Initial* state : {&p.hidden, &p.memory})
      read(state->address,
           Walk().along(p.batch, state->batch_stride).along(p.directions, state->direction_stride).run(p.size));
    write(p.y, Walk().run(all));
    write(p.carry, Walk().run(states));
    if (is_null(p.lengths)) return;
    read(p.lengths, Walk().run(p.batch));
    write(p.last, Walk().run(states));
  }

  void check(const FourierParams& p) const {
    const bool is_halved = !is_null(p.half_twiddles);
    expect(std::has_single_bit<std::uint64_t>(
        bounded(p.length, (is_halved ? 2 : 1) * FourierParams::kShortest, kLongestAxis)));
    need_temporary(2 * p.length);
    const Walk from = Walk().along(loops(p.frames), 0).run(p.length);
    read(p.real, from);
    if (!is_null(p.imaginary)) read(p.imaginary, from);
    write(p.to, Walk().along(loops(p.frames), 1).run(2 * p.length));
    read(p.twiddles, Walk().run(p.length));
    if (is_halved) read(p.half_twiddles, Walk().run(p.length / 2));
  }

  void check(const ReduceParams& p) const {
    const auto lines = [&](int side) { return Walk().along(loops(p.outer), side).along(p.rows, side).run(p.columns); };
    bounded(p.kind, 0, ReduceParams::max);
    read(p.from, lines(0).run(p.length, p.columns == 1 ? 1 : p.stride));
    write(p.to, lines(1));
  }

  void check(const LineParams& p, Index columns = 1, std::array<Index, 2> stride = {1, 1}) const {
    const auto lines = [&](int side) {
      return Walk().along(loops(p.outer), side).along(p.rows, side).run(columns).run(p.length, stride[side]);
    };
    read(p.from, lines(0));
    write(p.to, lines(1));
  }

  void check(const SoftmaxParams& p) const { p.columns == 0 ? check(p.lines) : check(p.lines, p.columns, p.stride); }
  void check(const NormalizeParams& p) const { check(p.lines); }

  const StepList& list_;
  const Plan& plan_;
  Index lanes_;
  const WeightStore store_;  // For the sizes of packed weights.
  const std::function<void(const Access&)>& visit_;
  std::uint32_t fetch_count_ = 0;
  Index step_ = -1;
};

}  // namespace

void for_each_access(const StepList& list, Table<Fetch> fetches, const Plan& plan, const Kernels& kernels,
                     const std::function<void(const Access&)>& visit) {
  Bounds(list, plan, kernels, visit).check_all(fetches);
}

}  // namespace legato::cpu
