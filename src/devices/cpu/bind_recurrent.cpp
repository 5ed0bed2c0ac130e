#include "devices/cpu/binder.hpp"

namespace legato::cpu {
namespace {

RecurrentParams::Cell cell_of(const op::Recurrent& layer) {
  if (layer.cell == op::Recurrent::rnn) return RecurrentParams::rnn;
  if (layer.cell == op::Recurrent::lstm) return RecurrentParams::lstm;
  return layer.reset_after_product ? RecurrentParams::gru_reset_after : RecurrentParams::gru_reset_before;
}

}  // namespace

bool Binder::bind(const op::Recurrent& op) {
  const PerAxis extents = output_extents();
  const auto prepared = lowering_.prepared.find(node_);
  const int time = static_cast<int>(extents.size()) - 3;
  if (element_count(extents) == 0 && !op.has_lengths) {  // With no steps, the states pass through.
    for (std::size_t i = 1; i < node_->outputs.size(); ++i) define(input(op::Recurrent::hidden + i - 1), i);
    values_[node_->outputs[0].id].extents = extents;
    return true;
  }
  if (prepared == lowering_.prepared.end() || element_count(extents) == 0) return false;
  using Activation = op::Recurrent::Activation;
  const op::Recurrent::Direction& first = op.directions.front();
  const Index abreast = prepared->second.abreast;
  const Index size = extents[time + 2];
  RecurrentParams params{
      .cell = cell_of(op),
      .activations = {first.gate.kind == Activation::hard_sigmoid, first.gate.alpha, first.gate.beta,
                      first.candidate.kind == Activation::relu, first.output.kind == Activation::relu},
      .batch = Lines(extents, time, time).outer,
      .steps = extents[time],
      .directions = extents[time + 1] / abreast,
      .size = size * abreast,
      .depth = size,
      .weights = address_of(prepared->second.weights),
      .is_narrow = prepared->second.is_narrow};
  // Directions that share a vector all run forwards, on views that turn time round.
  const auto direction = [&](const Mosaic& all, Index number) {
    const Mosaic own = all.sliced(time + 1, number, 1);
    return abreast > 1 && op.directions[number].reverse ? own.sliced(time, params.steps - 1, params.steps, -1) : own;
  };
  View x;
  if (abreast > 1) {
    const auto with = [&](std::initializer_list<Index> inner) { return part(extents, 0, time + 1).append(inner); };
    x = schedule_.allocate(DType::f32, with({params.directions, op.gates(), params.size}));

    for (Index i = 0; i < extents[time + 1]; ++i) {
      const auto own = direction(input(op::Recurrent::projected), i).reshaped(with({1, op.gates(), size}));
      schedule_.copy(
          own ? *own
              : direction(dense(op::Recurrent::projected), i).pieces[0].view.refined(with({1, op.gates(), size})),
          x.sliced(time + 1, i / abreast, 1).sliced(time + 3, i % abreast * size, size));
    }
  } else {
    x = dense(op::Recurrent::projected);
    if (!schedule_.buffer(x).has_slack()) x = view_in_order(op::Recurrent::projected, axis_range(0, x.rank()));
    for (Index i = 0; i < params.directions; ++i) params.reverse |= std::uint64_t{op.directions[i].reverse} << i;
  }
  const auto initial = [&](std::size_t i) {
    const PerAxis flat{params.batch, params.directions, params.size};
    const auto direct = as_view(i) ? view(i).reshaped(flat) : std::nullopt;
    return direct && direct->is_contiguous_along(2) ? *direct : dense(i).refined(flat);
  };
  const bool is_lstm = op.cell == op::Recurrent::lstm;
  const View hidden = initial(op::Recurrent::hidden);
  const View memory = is_lstm ? initial(op::Recurrent::memory) : hidden;
  const View y = schedule_.allocate(DType::f32, extents);
  const View carry = schedule_.allocate(DType::f32, output_extents(1));

  const auto encode = [params](const Task& task, Encoder& encoder) {
    const auto state = [&](const View& view) {
      return RecurrentParams::Initial{encoder.address(view), view.strides[0], view.strides[1]};
    };
    RecurrentParams placed = params;
    placed.x = encoder.address(task.reads[0]);
    placed.hidden = state(task.reads[1]);
    placed.memory = state(task.reads[2]);
    placed.y = encoder.address(task.writes[0]);
    placed.carry = encoder.address(task.writes[1]);
    if (task.may_fail) {
      placed.lengths = encoder.address(task.reads[3]);
      placed.last = encoder.address(task.writes[2]);
    }
    encoder.step(placed);
  };
  Task task{.reads = {x, hidden, memory}, .writes = {y, carry}, .encode = encode, .may_fail = op.has_lengths};
  task.work = x.size() * size;
  task.weight_bytes = element_count(input(op::Recurrent::weights).extents) * prepared->second.weight_size();
  if (op.has_lengths) {
    task.reads.push_back(dense(node_->inputs.size() - 1));
    task.writes.push_back(schedule_.allocate(DType::f32, carry.extents));
  }
  schedule_.add(task);

  // Without lengths, the last hidden state is each direction's last step of y.
  Mosaic all = direction(y, 0);
  for (Index i = 1; i < extents[time + 1]; ++i) all.append(direction(y, i), time + 1);
  const auto last_step = [&](Index number) {
    const bool ends_first = abreast == 1 && op.directions[number].reverse;
    PerAxis one = carry.extents;
    one[time] = 1;
    return y.sliced(time, ends_first ? 0 : params.steps - 1, 1).sliced(time + 1, number, 1).refined(one);
  };
  Mosaic last = last_step(0);
  for (Index i = 1; i < extents[time + 1]; ++i) last.append(last_step(i), time);
  if (is_lstm) define(carry, 2);
  define(op.has_lengths ? task.writes[2] : last, 1);
  return define(all);
}

}  // namespace legato::cpu
