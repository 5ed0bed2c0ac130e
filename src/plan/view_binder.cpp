#include "plan/view_binder.hpp"

namespace legato {

Axes with_innermost(Axes order, int first, int last) {
  std::erase_if(order, [&](int axis) { return axis >= first && axis < last; });
  return joined(std::move(order), axis_range(first, last));
}

ViewBinder::ViewBinder(const Graph& graph, const BoundGraph& bound, const Epilogues& epilogues, const Plan& plan,
                       Style style)
    : graph_(graph),
      bound_(bound),
      plan_(plan),
      values_(graph.value_count()),
      epilogues_(epilogues),
      style_(style),
      slides_(plan.state->slots.size()) {
  const int together = style == parallel ? plan.regions.streams : 1;
  for (int stream = 0; stream < plan.regions.streams; stream += together) add_states(stream, together);
}

void ViewBinder::bind_node(const Node* node, const Op& op) {
  node_ = node;
  schedule_.name = node->name;
  within([&] { return node->name; },
         [&] {
           if (node->outputs[0].known != Value::at_run && !op_as<op::Broadcast>(op) && !op_as<op::Stored>(op))
             return fold(op);
           if (node->outputs.size() == 1 && element_count(output_extents()) == 0)
             values_[epilogues_.result_of(node)->id].extents = output_extents();
           else if (!std::visit([&](const auto& actual) { return show(actual); }, op) && !bind_kernel(op))
             bind_reference(op);
         });
}

void ViewBinder::fold(const Op& op) {
  std::vector<Tensor> inputs;
  for (const Value* value : node_->inputs) inputs.push_back(known(value));
  const std::vector<Tensor> results = evaluate(op, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) define(schedule_.constant(results[i]), i);
}

void ViewBinder::bind_reference(const Op& op) {
  Task task{.may_fail = true};
  for (std::size_t i = 0; i < node_->inputs.size(); ++i) task.reads.push_back(dense(i));
  for (std::size_t i = 0; i < node_->outputs.size(); ++i) {
    task.writes.push_back(schedule_.allocate(node_->outputs[i].dtype(), output_extents(i)));
    define(task.writes.back(), i);
  }
  task.encode = [op](const Task& self, Encoder& encoder) { encoder.reference_step(op, self); };
  schedule_.add(std::move(task));
}

PerAxis ViewBinder::output_extents(std::size_t i) const {
  if (band_ != nullptr) return *band_;
  PerAxis extents;
  for (const Dim& dim : bound_.type_of(&node_->outputs[i]).shape) extents.push_back(dim.value());
  return extents;
}

bool ViewBinder::define(Mosaic result, std::size_t output) {
  constexpr std::size_t kMaxPieces = 1024;
  const Value& value = node_->outputs[output];
  if (result.pieces.size() > kMaxPieces) result = schedule_.materialize(result, value.dtype(), result.order());
  const auto state = std::ranges::find(graph_.next_states, &value);
  if (state != graph_.next_states.end() && value.known == Value::at_run)
    grow_in_place(result, static_cast<int>(state - graph_.next_states.begin()));
  values_[value.id] = std::move(result);
  return true;
}

std::optional<View> ViewBinder::as_view(std::size_t i) {
  if (const auto copy = copies_.find(source(i)); copy != copies_.end()) return copy->second;
  if (!input(i).is_whole() || schedule_.buffer(input(i).pieces[0].view).is_ring()) return {};
  return input(i).pieces[0].view;
}

View ViewBinder::view(std::size_t i) {
  auto direct = as_view(i);
  return direct ? std::move(*direct) : view_in_order(i, input(i).order());
}

bool ViewBinder::shows_state(std::size_t i) {
  return std::ranges::any_of(input(i).pieces,
                             [&](const Mosaic::Piece& piece) { return schedule_.buffer(piece.view).state >= 0; });
}

void ViewBinder::share_copy(std::size_t i, const View& copy) {
  if (shows_state(i)) copies_[source(i)] = copy;
  else if (source(i)->known == Value::at_run) input(i) = copy;
}

View ViewBinder::view_in_order(std::size_t i, const Axes& order) {
  View copy = schedule_.materialize(input(i), input_type(i), order);
  share_copy(i, copy);
  return copy;
}

View ViewBinder::dense(std::size_t i) {
  if (const auto direct = as_view(i); direct && direct->is_dense()) {
    const Buffer& buffer = schedule_.buffer(*direct);
    if (buffer.dtype == input_type(i) && (style_ == serial || buffer.stays_put())) return *direct;
  }
  return view_in_order(i, axis_range(0, source(i)->rank()));
}

View ViewBinder::lines(std::size_t i, int first, int last) {
  PerAxis joined = input(i).extents;
  joined[first] = Lines(joined, first, last).length;
  std::fill(joined.begin() + first + 1, joined.begin() + last, 1);
  const auto direct = as_view(i) ? view(i).reshaped(joined) : std::nullopt;
  if (direct && direct->is_contiguous_along(first)) return *direct;
  return view_in_order(i, with_innermost(input(i).order(), first, last)).refined(joined);
}

Tensor ViewBinder::known(const Value* value) {
  if (const auto* constant = value->made_by<op::Constant>()) return constant->tensor;
  const Mosaic& mosaic = values_[value->id];
  if (mosaic.pieces.empty()) return {value->dtype(), mosaic.extents.vector()};
  return schedule_.elements_of(mosaic.pieces[0].view);
}

Mosaic ViewBinder::filled(const Tensor& scalar, const PerAxis& extents) {
  return View{schedule_.constant(scalar).buffer, 0, extents, PerAxis(extents.size())};
}

const View& ViewBinder::leader_of(const std::vector<View>& operands) const {
  return *std::ranges::max_element(operands, {}, [&](const View& view) {
    return std::pair(view.footprint(), !schedule_.buffer(view).is_constant());
  });
}

View ViewBinder::add_chain(int code, const std::vector<View>& operands, DType dtype, const Axes& order) {
  View result = schedule_.allocate(dtype, operands[0].extents, order);
  Axes walked = order;
  std::erase_if(walked, [&](int axis) { return result.extents[axis] == 1; });
  Task task{.kind = Task::chain, .writes = {result.transposed(walked)}};
  Expression expression{code};
  for (const View& operand : operands) {
    const View read = operand.transposed(walked);
    const auto same = std::ranges::find_if(task.reads, [&](const View& other) { return other.same_as(read); });
    expression.operands.at(expression.arity++) = static_cast<int>(same - task.reads.begin());
    if (same != task.reads.end()) continue;
    task.expressions.push_back(Expression::load(std::ssize(task.reads)));
    task.reads.push_back(read);
  }
  task.stored = {static_cast<int>(task.expressions.size())};
  task.expressions.push_back(expression);
  schedule_.add(std::move(task));
  return result;
}

void ViewBinder::write_results() {
  for (int i = 0; i < plan_.regions.outputs; ++i) {
    const Value* output = graph_.outputs[i];
    const Mosaic& result = values_[output->id];
    schedule_.name = output->node->name;
    schedule_.copy(result, schedule_.add_buffer({.dtype = output->dtype(), .address = {plan_.regions.output(i)}},
                                                result.extents, dense_strides(result.extents)));
  }
  for (int group = 0; group < std::ssize(states_); ++group) write_states(group);
}

}  // namespace legato
