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
  if (!projection || step->dim(1) != 1 || body.carried.size() != cell.outputs.size() - 1) return {};
  if (!cell.inputs[Recurrent::weights]->is_constant() || !cell.inputs[Recurrent::extras]->is_constant()) return {};

  // A step's only hidden state is also its last.
  const auto is_state = [&](Value* x, std::size_t state) {
    return unshaped(x) == &cell.outputs[state + 1] || (state == 0 && unshaped(x) == cell.output());
  };
  std::vector<std::size_t> carriers;  // For the hidden state, and then the memory.
  for (std::size_t state = 0; state < body.carried.size(); ++state) {
    const std::size_t i =
        std::ranges::find(body.carried, unshaped(cell.inputs[Recurrent::hidden + state])) - body.carried.begin();
    if (i == body.carried.size() || !is_state(body.next[i], state) || body.next[i]->type != body.carried[i]->type)
      return {};
    carriers.push_back(i);
  }
  if (!std::ranges::all_of(body.stacked, [&](Value* x) { return is_state(x, 0); })) return {};

  const auto outer = [&](Value* constant) { return b.constant(constant->tensor()); };
  const Dim count = sequence->dim(0);
  Value* x = b.transpose(b.reshape(sequence, {count, step->dim(0), projection->weights->dim(1)}), {1, 0, 2});
  Value* projected = b.add(b.matmul(x, outer(projection->weights)), outer(projection->bias));
  Values inputs{b.insert_axis(projected, 2), outer(cell.inputs[Recurrent::weights]),
                outer(cell.inputs[Recurrent::extras])};
  for (const std::size_t i : carriers) inputs.push_back(b.reshape(initial[i], cell.outputs[1].shape()));
  std::vector<Value>& outputs = b.node(*layer, inputs).outputs;

  Values results(carriers.size());
  for (std::size_t state = 0; state < carriers.size(); ++state)
    results[carriers[state]] = b.reshape(&outputs[state + 1], initial[carriers[state]]->shape());
  for (const Value* kept : body.stacked)
    results.push_back(b.reshape(b.move_axis(outputs.data(), 1, 0), joined({count}, kept->shape())));
  return results;
}

}  // namespace legato::openvino
