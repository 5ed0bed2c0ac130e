#include "import/openvino/cell_loop.hpp"

namespace legato::openvino {
namespace {

using op::Recurrent;

Value* unshaped(Value* x) {
  while (x->made_by<op::Reshape>()) x = x->input(0);
  return x;
}

/// slice * weights + bias
struct Projection {
  Value *weights, *bias;
};

std::optional<Projection> find_projection(Value* projected, const Value* slice) {
  Value* sum = unshaped(projected);
  const auto* binary = sum->made_by<op::Binary>();
  if (!binary || binary->kind != op::Binary::add || !sum->input(0)->made_by<op::MatMul>()) return {};
  const Value* product = sum->input(0);
  if (unshaped(product->input(0)) != slice || !product->input(1)->is_constant() || !sum->input(1)->is_constant())
    return {};
  const Shape one_step{projected->dim(0), 1, projected->dim(3)};
  const bool is_shared = product->input(1)->dim(0) == 1 && sum->input(1)->dim(0) == 1;
  if (product->shape() != one_step || sum->shape() != one_step || !is_shared) return {};
  return Projection{product->input(1), sum->input(1)};
}

}  // namespace

std::optional<Values> as_sequence(Builder& b, const BodySample& body, const Values& initial, Value* sequence) {
  if (body.next.empty()) return {};
  Node& cell = *unshaped(body.next.front())->node;
  const auto* layer = cell.output()->made_by<Recurrent>();
  if (!layer || layer->has_lengths || layer->directions.size() != 1 || layer->directions.front().reverse) return {};
  const Value* step = cell.inputs[Recurrent::projected];
  const auto projection = find_projection(cell.inputs[Recurrent::projected], body.slice);
  if (!projection || step->dim(1) != 1) return {};
  if (!cell.inputs[Recurrent::weights]->is_constant() || !cell.inputs[Recurrent::extras]->is_constant()) return {};

  // Which of the cell's outputs a value shows. A step's only hidden state is also its last.
  constexpr std::ptrdiff_t kHidden = 1, kNone = -1;
  const auto shown = [&](Value* x) {
    return unshaped(x)->node == &cell ? std::max(unshaped(x) - cell.output(), kHidden) : kNone;
  };
  Values first_states;
  for (std::ptrdiff_t state = kHidden; state < std::ssize(cell.outputs); ++state) {
    const Value* read = unshaped(cell.inputs[Recurrent::hidden + state - kHidden]);
    const std::size_t i = std::ranges::find(body.carried, read) - body.carried.begin();
    if (i == body.carried.size() || shown(body.next[i]) != state || body.next[i]->type != read->type) return {};
    first_states.push_back(b.reshape(initial[i], cell.outputs[state].shape()));
  }
  if (std::ranges::count(body.next, kNone, shown) > 0) return {};
  if (std::ranges::count(body.stacked, kHidden, shown) < std::ssize(body.stacked)) return {};

  const auto outer = [&](Value* constant) { return b.constant(constant->tensor()); };
  const Dim count = sequence->dim(0);
  Value* x = b.transpose(b.reshape(sequence, {count, step->dim(0), projection->weights->dim(1)}), {1, 0, 2});
  Value* projected = b.add(b.matmul(x, outer(projection->weights)), outer(projection->bias));
  const Values inputs{b.insert_axis(projected, 2), outer(cell.inputs[Recurrent::weights]),
                      outer(cell.inputs[Recurrent::extras])};
  std::vector<Value>& outputs = b.node(*layer, joined(inputs, first_states)).outputs;

  Values results;
  for (Value* next : body.next) results.push_back(b.reshape(&outputs[shown(next)], next->shape()));
  for (const Value* kept : body.stacked)
    results.push_back(b.reshape(b.move_axis(outputs.data(), 1, 0), joined({count}, kept->shape())));
  return results;
}

}  // namespace legato::openvino
