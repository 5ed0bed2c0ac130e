// The walk itself, its states, and the operators that take each frame alone.
#include "rewrite/time_walk.hpp"

#include "graph/elements.hpp"
#include "rewrite/axes.hpp"

namespace legato {
namespace {

Shape with_length(Shape shape, int axis, const Dim& length) {
  shape[axis] = length;
  return shape;
}

/// The axis of an input that an axis of the first output follows position for position, if any.
std::optional<int> axis_behind(const Op& op, Types inputs, std::size_t input, int axis) {
  const auto where = [](bool follows, int own) { return follows ? std::optional(own) : std::nullopt; };
  if (op_as<op::Broadcast>(op)) return axis;
  if (const auto* slice = op_as<op::Slice>(op)) return where(axis != slice->axis, axis);
  if (const auto* frames = op_as<op::Frames>(op))
    return where(axis < frames->axis || axis > frames->axis + 1, axis < frames->axis ? axis : axis - 1);
  if (op_as<op::Recurrent>(op)) return where(!is_parameter(op, input) && axis < inputs[0].rank() - 3, axis);
  if (const auto* gather = op_as<op::Gather>(op)) {
    const int added = inputs[1].rank() - gather->batch;
    if (axis < gather->axis) return where(input == 0 || axis < gather->batch, axis);
    if (axis < gather->axis + added) return where(input == 1, axis - gather->axis + gather->batch);
    return where(input == 0, axis - added + 1);
  }
  const Reach needs = reach(op, inputs, input, axis);
  return where(needs.kind == Reach::point, needs.axis);
}

}  // namespace

TimeWalk::TimeWalk(const Graph& whole, Survey& survey, bool finishes)
    : timeline(survey.length, survey.first_free_symbol),
      whole_(whole),
      survey_(survey),
      finishes_(finishes),
      tracks_(whole.value_count()) {
  graph.next_states.resize(whole.next_states.size());
  keep_inputs();
  for (const Node* node : whole.nodes()) {
    node_ = node;
    b.name = node->name;
    within([&] { return node->name + " cannot stream"; }, [&] { walk_node(); });
  }
  keep_results();
}

void TimeWalk::keep_inputs() {
  b.name = "the inputs";
  for (op::Input source : survey_.inputs) {
    const auto axis = time_axis(source.type.shape);
    if (axis) source.type.shape[*axis] = timeline.count(0);
    Value* given = b.node(source, {}).output();
    if (source.is_state) {
      graph.next_states[source.index] = given;
      continue;
    }
    if (axis) given = b.slice(given, *axis, 0, 0);
    keep(new_state(given->type), given);
  }
}

bool TimeWalk::walk(op::Input source) {
  const auto axis = time_axis(source.type.shape);
  if (!axis) return false;
  source.type.shape[*axis] = timeline.count(0);
  return define(b.node(source, {}).output(), *axis, 0);
}

void TimeWalk::keep_results() {
  for (const Value* output : whole_.outputs) {
    within([&] { return output->node->name + " cannot stream"; },
           [&] {
             const Track& result = outputs.emplace_back(has_time(track(output)) ? running(output) : track(output));
             require(result.outer == 1, "it gives an output whose time is joined with another axis");
             if (finishes_ || has_time(result)) graph.outputs.push_back(result.value);
           });
  }
  for (std::size_t i = 0; i < whole_.next_states.size(); ++i) {
    const Track& next = track(whole_.next_states[i]);
    require(!has_time(next), "{} cannot stream: it gives a state that grows with the sequence",
            whole_.next_states[i]->node->name);
    if (finishes_) graph.next_states[i] = next.value;
  }
}

void TimeWalk::walk_node() {
  require(!op_as<op::Control>(node_->op), "tensor data decides what it does or the size of its result");
  if (std::visit([&](const auto& op) { return walk(op); }, node_->op)) return;
  const auto is_timed = [&](const Value* value) { return has_time(track(value)); };
  if (std::ranges::any_of(node_->inputs, is_timed)) walk_frames();
  else walk_timeless();
}

void TimeWalk::walk_timeless() {
  require(!time_axis(node_->outputs[0].shape()), "its result depends on the length of the whole sequence");
  const Node* origin = nullptr;
  with_dims(node_->op, [&](const Dim& dim) {
    if (involves_time(dim)) origin = node_;
    return 0;
  });
  Values inputs;
  for (const Value* value : node_->inputs) {
    if (track(value).kind == Track::ending) origin = track(value).origin;
    inputs.push_back(track(value).value);
  }
  Node* made = origin && !finishes_ ? nullptr : &b.node(node_->op, inputs);
  for (std::size_t i = 0; i < node_->outputs.size(); ++i)
    track(&node_->outputs[i]) = {
        .kind = origin ? Track::ending : Track::fixed, .value = made ? &made->outputs[i] : nullptr, .origin = origin};
}

/// An operator that time passes through. Branches that are ahead wait for the slowest.
void TimeWalk::walk_frames() {
  std::vector<Type> types = types_of(node_->inputs);
  const Track* leader = nullptr;
  for (std::size_t i = 0; i < types.size(); ++i) {
    require_before_the_end(input(i));
    if (has_time(input(i))) types[i].shape[input(i).axis] = survey_.length;
    if (input(i).kind == Track::running && !leader) leader = &input(i);
  }
  const auto axis = time_axis(node_->outputs[0].shape());
  for (std::size_t i = 0; i < types.size(); ++i) {
    const auto behind = axis ? axis_behind(node_->op, types, i, *axis) : std::nullopt;
    if (has_time(input(i)))
      require(behind == input(i).axis, "it combines frames from the whole length of the sequence");
    else require(!behind || types[i].shape[*behind] == 1, "it takes time together with an axis of fixed length");
  }

  int clock = leader ? leader->clock : 0;
  const Dim outer = leader ? leader->outer : 1;
  for (const Value* value : node_->inputs) {
    const Track& other = track(value);
    if (other.kind != Track::running || other.clock == clock) continue;
    const Timeline::Clock& first = timeline.clock(clock);
    const Timeline::Clock& second = timeline.clock(other.clock);
    require(other.outer == outer && first.pace.keeps_up_with(second.pace), "its inputs advance at different rates");
    timeline.meet(clock, other.clock, node_->name);
    clock = timeline.add({first.pace.at_most(second.pace), std::max(first.starts_at, second.starts_at), first.total});
  }

  const Dim length = leader ? outer * timeline.count(clock) : 1;
  Values inputs;
  for (const Value* value : node_->inputs) {
    const Track& own = track(value);
    Value* frames = own.value;
    if (own.kind == Track::running && own.clock != clock) frames = read(value, {.to = clock}).value;
    if (own.kind == Track::running) frames = b.reshape(frames, with_length(own.value->shape(), own.axis, length));
    if (own.kind == Track::flat) frames = b.broadcast(frames, with_length(frames->shape(), own.axis, length));
    inputs.push_back(frames);
  }
  Op op = node_->op;
  if (auto* broadcast = op_as<op::Broadcast>(op)) broadcast->shape[axis.value()] = length;
  with_dims(op, [&](const Dim& dim) {
    require(!involves_time(dim), "it depends on the length of the whole sequence");
    return 0;
  });
  Node& made = b.node(op, inputs);
  for (std::size_t i = 0; i < made.outputs.size(); ++i)
    track(&node_->outputs[i]) = {leader ? Track::running : Track::flat, &made.outputs[i], axis.value(), clock, outer};
}

bool TimeWalk::walk(const op::Broadcast& broadcast) {
  const auto axis = time_axis(broadcast.shape);
  if (!axis || has_time(input(0))) return false;
  require_before_the_end(input(0));
  require(input(0).value->dim(*axis) == 1, "it takes time together with an axis of fixed length");
  track(node_->outputs.data()) = {Track::flat, b.broadcast(input(0).value, with_length(broadcast.shape, *axis, 1)),
                                  *axis};
  return true;
}

bool TimeWalk::walk(const op::Reshape& reshape) {
  if (!has_time(input(0))) return false;
  const auto axis = time_axis(reshape.shape);
  require(axis.has_value(), "it gives the time axis a fixed length");
  const Value* x = node_->inputs[0];
  if (input(0).kind == Track::flat && reshape.shape[*axis] == x->dim(input(0).axis) &&
      product(part(reshape.shape, 0, *axis)) == product(part(x->shape(), 0, input(0).axis))) {
    track(node_->outputs.data()) = {Track::flat, b.reshape(input(0).value, with_length(reshape.shape, *axis, 1)),
                                    *axis};
    return true;
  }

  // Whole groups of frames go in and come out, as the axes inside time grow or shrink.
  const Track& from = running(x);
  const Dim leading = product(part(x->shape(), 0, from.axis)) * from.outer;
  const Dim outer = floor_div(leading, product(part(reshape.shape, 0, *axis)));
  Dim taken = product(part(reshape.shape, *axis + 1, reshape.shape.size()));
  Dim given = product(part(x->shape(), from.axis + 1, x->rank()));
  if (taken == given) taken = given = 1;
  require(outer * product(part(reshape.shape, 0, *axis)) == leading,
          "it puts parts of the sequence side by side, which takes its whole length");
  require(taken.is_constant() && given.is_constant() && taken != 0 && given != 0,
          "it joins time with an open axis; give the input shapes when compiling");
  const Index common = std::gcd(taken.value(), given.value());
  const Index group = taken.value() / common;
  const Index times = given.value() / common;

  Value* frames = from.value;
  int clock = from.clock;
  if (group > 1) {
    const Timeline::Reader reader{.from = clock, .stride = group, .span = group};
    const Dim total = timeline.clock(clock).total;
    const int groups = clock_after(reader, floor_div(total, group));
    frames = read(x, {.to = groups, .stride = group, .span = group}).value;
    const Timeline::Clock whole_groups = timeline.clock(groups);
    timeline.meet(clock,
                  new_clock(whole_groups.pace.mapped(group, 0), whole_groups.starts_at, whole_groups.total * group),
                  node_->name);
    clock = groups;
  }
  const Timeline::Clock before = timeline.clock(clock);
  clock = new_clock(before.pace.mapped(times, 0), before.starts_at, before.total * times);
  return define(b.reshape(frames, with_length(reshape.shape, *axis, outer * timeline.count(clock))), *axis, clock,
                outer);
}

const Pace& TimeWalk::pace_of(const Dim& size) {
  const auto known = std::ranges::find(survey_.paces, size, &std::pair<Dim, Pace>::first);
  if (known != survey_.paces.end()) return known->second;
  return survey_.paces.emplace_back(size, Pace(size, survey_.length.last_symbol())).second;
}

std::optional<int> TimeWalk::time_axis(const Shape& shape) {
  std::optional<int> found;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (!involves_time(shape[axis]) || pace_of(shape[axis]).growth() == 0) continue;
    require(!found, "it relates every frame to every other, in the shape {}", shape);
    found = axis;
  }
  return found;
}

Index TimeWalk::settled(const Dim& size, std::string_view what) {
  if (size.is_constant()) return size.value();
  require(size.first_symbol() == survey_.length.last_symbol(), "its {} depends on an input; fix that when compiling",
          what);
  const Pace& pace = pace_of(size);
  require(pace.growth() == 0 && pace.period() == 1, "its {} depends on the length of the whole sequence", what);
  timeline.assume({size, pace(0)});
  return pace(0);
}

int TimeWalk::new_clock(const Pace& pace, Index starts_at, const Dim& total) {
  require(total.first_symbol() == survey_.length.last_symbol(),
          "the length of its result depends on more than time; fix the other inputs when compiling");
  // What a longer sequence would have cut off cannot be given out yet.
  const Pace& limit = pace_of(total);
  require(limit.growth() > 0 && limit.keeps_up_with(pace) && limit.never_falls(),
          "it keeps a part of the sequence that depends on its whole length");
  return timeline.add({pace.at_most(limit), starts_at, total});
}

int TimeWalk::clock_after(Timeline::Reader reader, const Dim& total, Index starts_at) {
  const Timeline::Clock& from = timeline.clock(reader.from);
  const Pace windows = from.pace.mapped(1, reader.stride - reader.offset - reader.span, reader.stride);
  return new_clock(windows, std::max(starts_at, from.starts_at), total);
}

TimeWalk::Track& TimeWalk::running(const Value* value) {
  Track& own = track(value);
  if (own.kind != Track::flat) return own;
  const Dim& total = value->dim(own.axis);
  const int clock = new_clock(pace_of(total), 0, total);
  return own = {Track::running,
                b.broadcast(own.value, with_length(own.value->shape(), own.axis, timeline.count(clock))), own.axis,
                clock};
}

bool TimeWalk::works_along(int axis, std::size_t i) {
  if (!has_time(input(i)) || input(i).axis != axis) return false;
  require(running(node_->inputs[i]).outer == 1, "it works along an axis in which time is joined with another");
  return true;
}

Value* TimeWalk::fixed(std::size_t i) {
  require_before_the_end(input(i));
  require(!has_time(input(i)), "it combines frames from the whole length of the sequence");
  return input(i).value;
}

void TimeWalk::require_before_the_end(const Track& own) const {
  if (own.kind != Track::ending) return;
  require(own.origin->name != node_->name, "it depends on the length of the whole sequence");
  fail("it needs what {} gives only once the sequence has ended", own.origin->name);
}

bool TimeWalk::define(Value* value, int axis, int clock, const Dim& outer) {
  track(node_->outputs.data()) = {Track::running, value, axis, clock, outer};
  return true;
}

bool TimeWalk::define_ending(Value* value, std::size_t output) {
  track(&node_->outputs[output]) = {.kind = Track::ending, .value = value, .origin = node_};
  return true;
}

Value* TimeWalk::new_state(const Type& type) {
  kept.push_back(type);
  const auto index = static_cast<int>(graph.next_states.size());
  return graph.next_states.emplace_back(b.node(op::Input{type, true, index}, {}).output());
}

void TimeWalk::keep(const Value* state, Value* next) {
  if (!finishes_) graph.next_states[state->made_by<op::Input>()->index] = next;
}

std::pair<Value*, Value*> TimeWalk::carried(Value* initial, int clock) {
  Value* state = new_state(initial->type);
  return {state, is_zeros(initial) ? state : b.pick(b.stack({state, initial}, 0), 0, timeline.is_first(clock))};
}

/// A value's past frames and new ones. What is joined to time gets an axis of its own in front of it.
Value* TimeWalk::with_history(const Value* value, Index history) {
  Index& longest = survey_.histories[value];
  longest = std::max(longest, history);
  Value*& all = with_histories_[value];
  if (all != nullptr) return all;

  const Track& own = track(value);
  const Dim count = timeline.count(own.clock);
  const int axis = own.outer == 1 ? own.axis : own.axis + 1;
  all = own.outer == 1 ? own.value : split_axis(b, own.value, own.axis, own.outer, count);
  if (longest == 0) return all;
  Value* past = new_state({all->dtype(), with_length(all->shape(), axis, longest)});
  all = b.concat({past, all}, axis);
  keep(past, b.slice(all, axis, count, longest));
  return all;
}

TimeWalk::Frames TimeWalk::read(const Value* value, Timeline::Reader reader) {
  const Track& own = track(value);
  reader.from = own.clock;
  Value* all = with_history(value, timeline.history_for(reader));
  reader.history = survey_.histories[value];
  const auto [start, length, missing] = timeline.add(reader);
  return {b.slice(all, own.outer == 1 ? own.axis : own.axis + 1, start, length), missing};
}

Value* TimeWalk::read_last(const Value* value, Index history, const Dim& start, const Dim& count, Index step) {
  const int axis = track(value).axis;
  Value* all = with_history(value, history);
  return finishes_ ? b.slice(all, axis, all->dim(axis) - value->dim(axis) + start, count, step) : nullptr;
}

}  // namespace legato
