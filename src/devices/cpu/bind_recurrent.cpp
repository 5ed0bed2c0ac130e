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
  const auto& [reverse, gate, candidate, output] = op.directions.front();
  RecurrentParams params{.cell = cell_of(op),
                         .activations = {gate.kind == Activation::hard_sigmoid, gate.alpha, gate.beta,
                                         candidate.kind == Activation::relu, output.kind == Activation::relu},
                         .batch = Lines(extents, time, time).outer,
                         .steps = extents[time],
                         .directions = extents[time + 1],
                         .size = extents[time + 2],
                         .reverse = {reverse, op.directions.back().reverse},
                         .weights = address_of(prepared->second.weights)};

  View x = dense(op::Recurrent::projected);
  if (!schedule_.buffer(x).has_slack()) x = view_in_order(op::Recurrent::projected, axis_range(0, x.rank()));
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
  task.work = x.size() * params.size;
  if (op.has_lengths) {
    task.reads.push_back(dense(node_->inputs.size() - 1));
    task.writes.push_back(schedule_.allocate(DType::f32, carry.extents));
  }
  schedule_.add(task);

  // Without lengths, the last hidden state is each direction's last step of y.
  const auto last_step = [&](Index direction) {
    PerAxis one = carry.extents;
    one[time] = 1;
    return y.sliced(time, op.directions[direction].reverse ? 0 : params.steps - 1, 1)
        .sliced(time + 1, direction, 1)
        .refined(one);
  };
  Mosaic last = last_step(0);
  if (params.directions > 1) last.append(last_step(1), time);
  if (is_lstm) define(carry, 2);
  define(op.has_lengths ? task.writes[2] : last, 1);
  return define(y);
}

}  // namespace legato::cpu
