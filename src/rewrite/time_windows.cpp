// The operators that work along time: each reads a stretch of past and new frames, or carries a state.
#include "rewrite/time_walk.hpp"

namespace legato {
namespace {

/// Older exporters give every sequence of a batch the full length.
bool are_all(const Value* lengths, const Dim& length) {
  while (!lengths->sizes && lengths->node->inputs.size() == 1 &&
         (moves(lengths->node->op, 0) || lengths->made_by<op::Cast>()))
    lengths = lengths->input(0);
  return lengths->sizes && std::ranges::all_of(*lengths->sizes, [&](const Dim& own) { return own == length; });
}

}  // namespace

bool TimeWalk::slide(const op::Windowed& windowed, bool pads_with_zeros) {
  const int axis = input(0).axis;
  const int rank = node_->outputs[0].rank();
  if (axis <= windowed.channel_axis(rank) || !works_along(axis)) return false;
  Op op = node_->op;
  op::Window& window = *op_as<op::Windowed>(op)->window_along(rank, axis);
  Timeline::Reader reader{input(0).clock, 0, window.stride, -settled(window.before, "padding"), window.span(),
                          pads_with_zeros};
  reader.to = clock_after(reader, window.count);
  const auto [frames, missing] = read(node_->inputs[0], reader);
  window.before = missing;
  window.count = timeline.count(reader.to);
  Values inputs{frames};
  if (node_->inputs.size() > 1) inputs.push_back(fixed(1));
  return define(b.make(op, inputs), axis, reader.to);
}

bool TimeWalk::walk(const op::Frames& frames) {
  if (!works_along(frames.axis)) return false;
  Timeline::Reader reader{
      .from = input(0).clock, .stride = settled(frames.hop, "step"), .span = settled(frames.size, "frame length")};
  reader.to = clock_after(reader, frames.count);
  const op::Frames fewer(frames.axis, timeline.count(reader.to), reader.span, reader.stride);
  return define(b.make(fewer, {read(node_->inputs[0], reader).value}), frames.axis, reader.to);
}

bool TimeWalk::walk(const op::Slice& slice) {
  if (!works_along(slice.axis)) return false;
  const Value* x = node_->inputs[0];
  if (!time_axis({slice.count})) {
    const Dim lowest = slice.step > 0 ? slice.start : slice.start + (slice.count - 1) * slice.step;
    const Dim from_the_end = x->dim(slice.axis) - lowest;
    require(!time_axis({from_the_end}), "it keeps only the start of the sequence");
    const Pace& history = pace_of(from_the_end);
    return define_ending(read_last(x, history.greatest_lead_over(pace_of(0)), slice.start, slice.count, slice.step));
  }
  require(slice.step > 0, "it reverses time");
  Timeline::Reader reader{.from = input(0).clock, .stride = slice.step, .offset = settled(slice.start, "start")};
  reader.to = clock_after(reader, slice.count);
  return define(b.slice(read(x, reader).value, slice.axis, 0, timeline.count(reader.to), slice.step), slice.axis,
                reader.to);
}

bool TimeWalk::walk(const op::Pad& pad) {
  if (!works_along(pad.axis)) return false;
  const Value* x = node_->inputs[0];
  const Index before = settled(pad.before, "padding");
  const bool copies = pad.mode != op::Pad::zeros;
  require(pad.mode != op::Pad::wrap, "it pads one end of the sequence with the other");
  const auto frames_behind = [&](Index padding) { return pad.mode == op::Pad::reflect ? padding + 1 : 1; };

  Timeline::Reader reader{.from = input(0).clock, .offset = -before};
  if (copies) timeline.need_frames(reader.from);
  const Index starts_at = copies && before > 0 ? timeline.clock(reader.from).pace.reaches(frames_behind(before)) : 0;
  reader.to = clock_after(reader, node_->outputs[0].dim(pad.axis), starts_at);
  const Dim count = timeline.count(reader.to);
  // The start's padding needs its frames even if the call is due fewer.
  if (copies) reader.span = before + frames_behind(before);
  const auto [frames, missing] = read(x, reader);
  Value* padded = b.pad(frames, pad.axis, missing, copies ? 0 : count, pad.mode);

  if (copies && pad.after != 0) {
    require(!time_axis({pad.after}), "its padding grows with the sequence");
    const Index most = frames_behind(pace_of(pad.after).greatest_lead_over(pace_of(0)));
    const Dim length = clamp(x->dim(pad.axis), 1, most);
    if (Value* last = read_last(x, most, x->dim(pad.axis) - length, length, 1))
      padded = b.concat({padded, b.slice(b.pad(last, pad.axis, 0, pad.after, pad.mode), pad.axis, length, pad.after)},
                        pad.axis);
  }
  return define(b.slice(padded, pad.axis, 0, count), pad.axis, reader.to);
}

bool TimeWalk::walk(const op::Concat& concat) {
  const auto is_timed = [&](const Value* value) { return has_time(track(value)); };
  const auto middle = static_cast<std::size_t>(std::ranges::find_if(node_->inputs, is_timed) - node_->inputs.begin());
  if (middle == node_->inputs.size() || !works_along(concat.axis, middle)) return false;
  require(std::ranges::count_if(node_->inputs, is_timed) == 1, "it puts one sequence after another");

  Values parts;
  Index before = 0;
  for (std::size_t i = 0; i < middle; ++i)
    before += settled(parts.emplace_back(fixed(i))->dim(concat.axis), "first part");
  Timeline::Reader reader{.from = input(middle).clock, .offset = -before};
  reader.to = clock_after(reader, node_->outputs[0].dim(concat.axis));
  const auto [frames, missing] = read(node_->inputs[middle], reader);
  if (middle > 0) parts = {b.slice(b.concat(parts, concat.axis), concat.axis, before - missing, missing)};
  parts.push_back(frames);
  for (std::size_t i = middle + 1; finishes_ && i < node_->inputs.size(); ++i) parts.push_back(input(i).value);
  return define(b.slice(b.concat(parts, concat.axis), concat.axis, 0, timeline.count(reader.to)), concat.axis,
                reader.to);
}

bool TimeWalk::walk(const op::Iota& iota) {
  if (!time_axis({iota.count})) return false;
  const int clock = new_clock(pace_of(iota.count), 0, iota.count);
  Value* position = new_state({DType::i64, {}});
  keep(position, b.add(position, b.scalar(DType::i64, timeline.count(clock))));
  return define(b.add(b.iota(timeline.count(clock)), position), 0, clock);
}

bool TimeWalk::walk(const op::CumSum& sum) {
  if (sum.last != sum.first + 1 || !works_along(sum.first)) return false;
  const Track& x = input(0);
  Type one = x.value->type;
  one.shape[x.axis] = 1;
  constexpr std::array kNeutral{0.0, 1.0, -std::numeric_limits<double>::infinity()};
  const auto [state, so_far] = carried(b.filled(one, kNeutral.at(sum.kind)), x.clock);
  Value* sums = b.make(sum, {b.concat({so_far, x.value}, x.axis)});
  keep(state, b.slice(sums, x.axis, timeline.count(x.clock), 1));
  return define(b.slice(sums, x.axis, 1, timeline.count(x.clock)), x.axis, x.clock);
}

bool TimeWalk::walk(op::Recurrent layer) {
  using op::Recurrent;
  const int axis = node_->inputs[Recurrent::projected]->rank() - 3;
  if (!works_along(axis)) return false;
  require(std::ranges::none_of(layer.directions, &Recurrent::Direction::reverse), "it runs backwards in time");
  require(!std::exchange(layer.has_lengths, false) || are_all(node_->inputs.back(), node_->inputs[0]->dim(axis)),
          "it is given the length of each sequence");

  const int clock = input(0).clock;
  Values inputs{input(0).value, fixed(Recurrent::weights), fixed(Recurrent::extras)};
  Values states;
  for (std::size_t i = 1; i < node_->outputs.size(); ++i) {
    const auto [state, value] = carried(fixed(inputs.size()), clock);
    states.push_back(state);
    inputs.push_back(value);
  }
  Node& made = b.node(layer, inputs);
  for (std::size_t i = 1; i < made.outputs.size(); ++i) {
    keep(states[i - 1], &made.outputs[i]);
    define_ending(&made.outputs[i], i);
  }
  return define(made.output(), axis, clock);
}

}  // namespace legato
