#include "devices/cpu/binder.hpp"

namespace legato::cpu {
namespace {

/// One stream's state, with the stream axis in front.
View state_view(Schedule& schedule, const StateLayout& layout, int state, int region) {
  const StateLayout::Slot& slot = layout.slots[state];
  return schedule.add_buffer({.dtype = slot.dtype, .address = {region, slot.offset}, .state = state},
                             joined({1}, slot.shape), joined({0}, slot.strides));
}

struct Move {
  View from, to;

  bool overwrites(const Move& other) const {
    return to.buffer == other.from.buffer && to.range().first <= other.from.range().second &&
           other.from.range().first <= to.range().second;
  }
  /// Whether it slides contiguous runs to lower addresses, which a copy can do in place.
  bool is_shift() const {
    return from.offset > to.offset && View{to.buffer, to.offset, from.extents, from.strides}.same_as(to) &&
           to.is_contiguous_along(to.order().back());
  }
};

}  // namespace

Axes with_innermost(Axes order, int first, int last) {
  std::erase_if(order, [&](int axis) { return axis >= first && axis < last; });
  return joined(std::move(order), axis_range(first, last));
}

Binder::Binder(const Graph& graph, const BoundGraph& bound, const Lowering& lowering, const Plan& plan)
    : graph_(graph),
      bound_(bound),
      lowering_(lowering),
      plan_(plan),
      values_(graph.value_count()),
      states_(plan.regions.streams) {
  for (int stream = 0; stream < plan.regions.streams; ++stream)
    for (int state = 0; state < std::ssize(plan.state->slots); ++state)
      states_[stream].push_back(state_view(schedule_, *plan.state, state, plan.regions.state(stream)));

  for (const BoundNode& node : bound.nodes()) {
    if (lowering.absorbed.contains(node.node)) continue;
    node_ = node.node;
    schedule_.name = node_->name;
    within([&] { return node_->name; }, [&] { bind_node(node); });
  }
  write_outputs();
  for (int stream = 0; stream < plan.regions.streams; ++stream) write_states(stream);
}

void Binder::bind_node(const BoundNode& node) {
  const bool is_known = node_->outputs[0].known != Value::at_run;
  if (is_known && !op_as<op::Broadcast>(node.op)) return fold(node.op);
  if (node_->outputs.size() == 1 && element_count(output_extents()) == 0) {
    const auto prepared = lowering_.prepared.find(node_);
    const Value* result = prepared == lowering_.prepared.end() ? node_->outputs.data() : prepared->second.result;
    values_[result->id].extents = output_extents();
    return;
  }
  if (!std::visit([&](const auto& op) { return bind(op); }, node.op)) bind_reference(node.op);
}

void Binder::fold(const Op& op) {
  std::vector<Tensor> inputs;
  for (const Value* value : node_->inputs) inputs.push_back(known(value));
  const std::vector<Tensor> results = evaluate(op, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) define(schedule_.constant(results[i]), i);
}

void Binder::bind_reference(const Op& op) {
  Task task{.may_fail = true};
  for (std::size_t i = 0; i < node_->inputs.size(); ++i) task.reads.push_back(dense(i));
  for (std::size_t i = 0; i < node_->outputs.size(); ++i) {
    task.writes.push_back(schedule_.allocate(node_->outputs[i].dtype(), output_extents(i)));
    define(task.writes.back(), i);
  }
  task.encode = [op](const Task& self, Encoder& encoder) {
    const auto operands = [&](const std::vector<View>& views) {
      std::vector<ReferenceParams::Operand> list;
      list.reserve(views.size());
      for (const View& view : views)
        list.push_back({encoder.address(view), encoder.dtype(view), encoder.table(view.extents.vector())});
      return encoder.table(list);
    };
    encoder.step(ReferenceParams{encoder.keep(op), operands(self.reads), operands(self.writes)});
  };
  schedule_.add(std::move(task));
}

PerAxis Binder::output_extents(std::size_t i) const {
  PerAxis extents;
  for (const Dim& dim : bound_.type_of(&node_->outputs[i]).shape) extents.push_back(dim.value());
  return extents;
}

bool Binder::define(Mosaic result, std::size_t output) {
  constexpr std::size_t kMaxPieces = 1024;
  const Value& value = node_->outputs[output];
  if (result.pieces.size() > kMaxPieces) result = schedule_.materialize(result, value.dtype(), result.order());
  const auto state = std::ranges::find(graph_.next_states, &value);
  if (state != graph_.next_states.end() && value.known == Value::at_run)
    grow_in_place(result, static_cast<int>(state - graph_.next_states.begin()));
  values_[value.id] = std::move(result);
  return true;
}

View Binder::view(std::size_t i) {
  return input(i).is_whole() ? input(i).pieces[0].view : view_in_order(i, input(i).order());
}

View Binder::view_in_order(std::size_t i, const Axes& order) {
  View copy = schedule_.materialize(input(i), input_type(i), order);
  if (source(i)->known == Value::at_run) input(i) = copy;
  return copy;
}

View Binder::dense(std::size_t i) {
  if (input(i).is_whole() && view(i).is_dense()) return view(i);
  return view_in_order(i, axis_range(0, source(i)->rank()));
}

View Binder::lines(std::size_t i, int first, int last) {
  PerAxis joined = input(i).extents;
  joined[first] = Lines(joined, first, last).length;
  std::fill(joined.begin() + first + 1, joined.begin() + last, 1);
  const auto direct = input(i).is_whole() ? view(i).reshaped(joined) : std::nullopt;
  if (direct && direct->is_contiguous_along(first)) return *direct;
  return view_in_order(i, with_innermost(input(i).order(), first, last)).refined(joined);
}

View Binder::with_slack(std::size_t i, int axis) {
  if (input(i).is_whole() && view(i).is_contiguous_along(axis) && schedule_.buffer(view(i)).has_slack()) return view(i);
  return view_in_order(i, with_innermost(input(i).order(), axis, axis + 1));
}

Tensor Binder::known(const Value* value) {
  if (const auto* constant = value->made_by<op::Constant>()) return constant->tensor;
  const Mosaic& mosaic = values_[value->id];
  Tensor tensor(value->dtype(), mosaic.extents.vector());
  if (mosaic.pieces.empty()) return tensor;
  const View& view = mosaic.pieces[0].view;
  std::byte* const no_regions = nullptr;
  const auto* elements = Memory{&no_regions, nullptr}.at<std::byte>(schedule_.buffer(view).address);
  copy_elements(value->dtype(), view.extents, elements, view.strides, tensor.data(), dense_strides(view.extents));
  return tensor;
}

Mosaic Binder::filled(const Tensor& scalar, const PerAxis& extents) {
  return View{schedule_.constant(scalar).buffer, 0, extents, PerAxis(extents.size())};
}

bool Binder::bind(const op::Input& op) {
  const PerAxis extents = output_extents();
  if (!op.is_state)
    return define(schedule_.add_buffer({.dtype = op.type.dtype, .address = {Regions::input(op.index)}}, extents,
                                       dense_strides(extents)));
  Mosaic all = states_[0][op.index];
  for (std::size_t stream = 1; stream < states_.size(); ++stream) all.append(states_[stream][op.index], 0);
  return define(std::move(all));
}

View Binder::next_state(int stream, int state) const {
  View view = states_[stream][state];
  view.extents = joined({1}, plan_.next_state->slots[state].shape);
  return view;
}

/// Puts what is appended to a state in its spare room at once, so that the longer state needs no copy.
void Binder::grow_in_place(Mosaic& value, int state) {
  const View& old = states_[0][state];
  const View target = next_state(0, state);
  const auto stays = [&](const Mosaic::Piece& piece) { return piece.view.same_as(place_of(piece, target)); };
  const auto fits = [&](const Mosaic::Piece& piece) {
    return stays(piece) || !std::ranges::equal(piece.origin, old.extents, std::less());
  };
  if (states_.size() > 1 || target.extents == old.extents || !std::ranges::all_of(value.pieces, fits)) return;
  for (const Mosaic::Piece& piece : value.pieces)
    if (!stays(piece)) schedule_.copy(piece.view, place_of(piece, target));
  value = target;
}

void Binder::write_outputs() {
  for (int i = 0; i < plan_.regions.outputs; ++i) {
    const Value* output = graph_.outputs[i];
    const Mosaic& result = values_[output->id];
    schedule_.name = output->node->name;
    schedule_.copy(result, schedule_.add_buffer({.dtype = output->dtype(), .address = {plan_.regions.output(i)}},
                                                result.extents, dense_strides(result.extents)));
  }
}

void Binder::write_states(int stream) {
  schedule_.name = "the states";
  std::vector<Move> carried;  // From a state.
  std::vector<Move> fresh;
  for (int state = 0; state < std::ssize(graph_.next_states); ++state) {
    const View target = next_state(stream, state);
    for (const Mosaic::Piece& piece : values_[graph_.next_states[state]->id].sliced(0, stream, 1).pieces) {
      Move move{piece.view, place_of(piece, target)};
      if (!move.from.same_as(move.to))
        (schedule_.buffer(move.from).state >= 0 ? carried : fresh).push_back(std::move(move));
    }
  }

  // A move that would spoil what is still to be read goes through scratch memory.
  std::vector<Move> direct;
  for (const Move& move : carried) {
    const auto is_spoiled = [&](const Move& other) {
      return move.overwrites(other) && (&other != &move || !move.is_shift());
    };
    if (std::ranges::none_of(carried, is_spoiled)) direct.push_back(move);
    else fresh.push_back({schedule_.materialize(move.from, schedule_.buffer(move.to).dtype, move.to.order()), move.to});
  }
  for (const Move& move : joined(direct, fresh)) schedule_.copy(move.from, move.to);
}

}  // namespace legato::cpu
