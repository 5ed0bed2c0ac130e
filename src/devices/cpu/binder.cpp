#include "devices/cpu/binder.hpp"

namespace legato::cpu {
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
      states_(plan.regions.streams),
      slides_(plan.state->slots.size()) {
  for (int stream = 0; stream < plan.regions.streams; ++stream) add_states(stream);

  const Bands bands(graph, bound, lowering);
  for (const BoundNode& node : bound.nodes()) {
    if (const Chain* chain = bands.chain_to(node.node)) bind_in_bands(*chain);
    else if (!lowering.absorbed.contains(node.node) && !bands.has(node.node)) bind_node(node.node, node.op);
  }
  write_outputs();
  for (int stream = 0; stream < plan.regions.streams; ++stream) write_states(stream);
}

void Binder::bind_node(const Node* node, const Op& op) {
  node_ = node;
  schedule_.name = node->name;
  within([&] { return node->name; },
         [&] {
           if (node->outputs[0].known != Value::at_run && !op_as<op::Broadcast>(op) && !op_as<op::Stored>(op))
             return fold(op);
           if (node->outputs.size() == 1 && element_count(output_extents()) == 0)
             values_[lowering_.result_of(node)->id].extents = output_extents();
           else if (!std::visit([&](const auto& actual) { return bind(actual); }, op)) bind_reference(op);
         });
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
  if (band_ != nullptr) return band_->extents;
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

std::optional<View> Binder::as_view(std::size_t i) {
  if (const auto copy = copies_.find(source(i)); copy != copies_.end()) return copy->second;
  if (!input(i).is_whole() || schedule_.buffer(input(i).pieces[0].view).is_ring()) return {};
  return input(i).pieces[0].view;
}

View Binder::view(std::size_t i) {
  auto direct = as_view(i);
  return direct ? std::move(*direct) : view_in_order(i, input(i).order());
}

bool Binder::shows_state(std::size_t i) {
  return std::ranges::any_of(input(i).pieces,
                             [&](const Mosaic::Piece& piece) { return schedule_.buffer(piece.view).state >= 0; });
}

void Binder::share_copy(std::size_t i, const View& copy) {
  if (shows_state(i)) copies_[source(i)] = copy;
  else if (source(i)->known == Value::at_run) input(i) = copy;
}

View Binder::view_in_order(std::size_t i, const Axes& order) {
  View copy = schedule_.materialize(input(i), input_type(i), order);
  share_copy(i, copy);
  return copy;
}

View Binder::dense(std::size_t i) {
  if (const auto direct = as_view(i); direct && direct->is_dense()) return *direct;
  return view_in_order(i, axis_range(0, source(i)->rank()));
}

View Binder::lines(std::size_t i, int first, int last) {
  PerAxis joined = input(i).extents;
  joined[first] = Lines(joined, first, last).length;
  std::fill(joined.begin() + first + 1, joined.begin() + last, 1);
  const auto direct = as_view(i) ? view(i).reshaped(joined) : std::nullopt;
  if (direct && direct->is_contiguous_along(first)) return *direct;
  return view_in_order(i, with_innermost(input(i).order(), first, last)).refined(joined);
}

View Binder::with_slack(std::size_t i, int axis) {
  if (as_view(i) && view(i).is_contiguous_along(axis) && schedule_.buffer(view(i)).has_slack()) return view(i);
  return view_in_order(i, with_innermost(input(i).order(), axis, axis + 1));
}

Tensor Binder::known(const Value* value) {
  if (const auto* constant = value->made_by<op::Constant>()) return constant->tensor;
  const Mosaic& mosaic = values_[value->id];
  if (mosaic.pieces.empty()) return {value->dtype(), mosaic.extents.vector()};
  return schedule_.elements_of(mosaic.pieces[0].view);
}

Mosaic Binder::filled(const Tensor& scalar, const PerAxis& extents) {
  return View{schedule_.constant(scalar).buffer, 0, extents, PerAxis(extents.size())};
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

}  // namespace legato::cpu
