#include "graph/ops/recurrent.hpp"

#include <cmath>

#include "graph/elements.hpp"
#include "graph/ops/arithmetic.hpp"
#include "graph/ops/failures.hpp"

namespace legato::op {
namespace {

/// One direction of one sequence.
struct CellRun {
  const Recurrent& layer;
  const Recurrent::Direction& direction;
  std::span<const double> weights, extras;
  std::span<double> h, c;

  Index size() const { return std::ssize(h); }
  double limited(double x) const { return std::clamp<double>(x, -layer.clip, layer.clip); }
  double gate(double x) const { return apply(direction.gate, limited(x)); }
  double candidate(double x) const { return apply(direction.candidate, limited(x)); }
  double extra(Index which, Index j) const { return extras.empty() ? 0 : extras[which * size() + j]; }
  double recurrence(Index which, Index j, std::span<const double> state) const {
    return std::inner_product(state.begin(), state.end(), &weights[(which * size() + j) * size()], 0.0);
  }

  void step(std::span<const double> x) const {
    const std::vector<double> last(h.begin(), h.end());
    const auto total = [&](Index which, Index j) { return x[which * size() + j] + recurrence(which, j, last); };
    std::vector<double> reset(size());
    std::vector<double> kept(size());
    for (Index j = 0; layer.cell == Recurrent::gru && j < size(); ++j) {
      reset[j] = gate(total(1, j));
      kept[j] = reset[j] * last[j];
    }
    for (Index j = 0; j < size(); ++j) {
      if (layer.cell == Recurrent::rnn) {
        h[j] = candidate(total(0, j));
      } else if (layer.cell == Recurrent::gru) {
        const double update = gate(total(0, j));
        const double past = layer.reset_after_product ? reset[j] * (recurrence(2, j, last) + extra(0, j))
                                                      : recurrence(2, j, kept) + extra(0, j);
        h[j] = (1 - update) * candidate(x[2 * size() + j] + past) + update * last[j];
      } else {
        const double input = gate(total(0, j) + extra(0, j) * c[j]);
        const double forget = layer.coupled_gates ? 1 - input : gate(total(2, j) + extra(2, j) * c[j]);
        c[j] = forget * c[j] + input * candidate(total(3, j));
        h[j] = gate(total(1, j) + extra(1, j) * c[j]) * apply(direction.output, c[j]);
      }
    }
  }
};

}  // namespace

std::vector<Type> Recurrent::infer(Types inputs) const {
  require(!directions.empty() && inputs.size() == memory + (cell == lstm ? 1U : 0U) + (has_lengths ? 1U : 0U),
          "a layer of {} directions cannot have {} inputs", directions.size(), inputs.size());
  const Type& x = inputs[projected];
  require_float(x);
  require(x.rank() >= 3 && inputs[weights].rank() == 3 && inputs[extras].rank() == 2,
          "the recurrent weights {} do not fit the input {}", inputs[weights], x);
  const Dim count = std::ssize(directions);
  const Dim size = inputs[weights].shape[2];
  const Dim steps = x.shape[x.rank() - 3];
  const Shape batch = part(x.shape, 0, x.rank() - 3);
  const auto expect = [&](std::string_view what, const Type& given, Shape shape) {
    require(unify(shape, given.shape), "{} has the shape {}, not {}", what, given.shape, shape);
  };
  for (std::size_t i = 0; i < inputs.size() - (has_lengths ? 1 : 0); ++i) require_same_dtype(x, inputs[i]);
  expect("the projected input", x, joined(batch, {steps, count, size * gates()}));
  expect("the recurrent weights", inputs[weights], {count, size * gates(), size});
  if (inputs[extras].shape[1] != 0)
    expect("the bias or peephole", inputs[extras], {count, size * (cell == gru ? 1 : 3)});
  if (has_lengths) expect("the list of lengths", inputs.back(), batch);

  const Type state{x.dtype, joined(batch, {count, size})};
  std::vector<Type> outputs{{x.dtype, joined(batch, {steps, count, size})}, state};
  expect("the initial hidden state", inputs[hidden], state.shape);
  if (cell == lstm) {
    expect("the initial cell state", inputs[memory], state.shape);
    outputs.push_back(state);
  }
  return outputs;
}

std::vector<Tensor> Recurrent::evaluate(Tensors inputs, const Extents& shape) const {
  const auto fresh = [](const Tensor& tensor) { return Tensor(tensor.cast(DType::f64).view()); };
  const Elements<double> x(inputs[projected]);
  const Elements<double> r(inputs[weights]);
  const Elements<double> e(inputs[extras]);
  Elements<double> y(shape);
  Elements<double> h(fresh(inputs[hidden]));
  Elements<double> c(fresh(inputs[cell == lstm ? memory : hidden]));
  const auto row = [](auto& all, Index number, Index length) {
    return std::span(all).subspan(number * length, length);
  };

  const int time_axis = static_cast<int>(shape.size()) - 3;
  const Lines sequences(shape, time_axis, time_axis + 1);
  const Elements<Index> lengths(has_lengths ? inputs.back() : Tensor());
  const Index count = std::ssize(directions);
  const Index size = shape.back();
  for (Index b = 0; b < sequences.outer; ++b) {
    const Index length = has_lengths ? lengths[b] : sequences.length;
    if (length < 0 || length > sequences.length) fail_on_sequence_length(length, sequences.length);
    for (Index d = 0; d < count; ++d) {
      const CellRun run{*this,
                        directions[d],
                        row(r, d, r.size() / count),
                        row(e, d, e.size() / count),
                        row(h, b * count + d, size),
                        row(c, b * count + d, size)};
      if (has_lengths && length == 0) {  // ONNX leaves this open; ONNX Runtime gives zeros.
        std::ranges::fill(run.h, 0);
        std::ranges::fill(run.c, 0);
      }
      for (Index i = 0; i < length; ++i) {
        const Index position = (b * sequences.length + (directions[d].reverse ? length - 1 - i : i)) * count + d;
        run.step(row(x, position, gates() * size));
        std::ranges::copy(run.h, row(y, position, size).begin());
      }
    }
  }
  std::vector<Tensor> outputs{y.tensor(), h.tensor()};
  if (cell == lstm) outputs.push_back(c.tensor());
  return outputs;
}

}  // namespace legato::op
