// Reductions, softmax and normalisation.
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Reduce;
using op::Unary;

Value* drop_axes_unless_kept(Call& n, Value* x, const Axes& axes) {
  if (n.flag("keepdims", true)) return x;
  for (int axis = x->rank() - 1; axis >= 0; --axis)
    if (contains(axes, axis)) x = n.remove_axis(x, axis);
  return x;
}

/// `combine(n, x, axes)` keeps the axes, and may give a wider type.
template <class Combine>
Translation reduction(Combine combine) {
  return [combine](Call& n) {
    Axes axes = n.axes(1, n[0]->rank()).value_or(Axes());
    if (!n.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, n[0]->rank());
    return drop_axes_unless_kept(n, n.cast(combine(n, n.widened(n[0]), axes), n[0]->dtype()), axes);
  };
}

Value* sum(Call& n, Value* x, const Axes& axes) { return n.reduce(Reduce::sum, x, axes); }
Value* sum_of_squares(Call& n, Value* x, const Axes& axes) { return sum(n, n.mul(x, x), axes); }
Value* l1_norm(Call& n, Value* x, const Axes& axes) { return sum(n, n.unary(Unary::abs, x), axes); }
Value* l2_norm(Call& n, Value* x, const Axes& axes) {
  return n.unary(Unary::sqrt, sum_of_squares(n, n.as_real(x), axes));
}

Value* log_sum_exp(Call& n, Value* x, const Axes& axes) {
  x = n.as_real(x);
  Value* peak = n.reduce(Reduce::max, x, axes);
  peak = n.select(n.less(n.unary(Unary::abs, peak), std::numeric_limits<double>::infinity()), peak, 0.0);
  return n.add(n.unary(Unary::log, sum(n, n.unary(Unary::exp, n.sub(x, peak)), axes)), peak);
}

Value* arg_reduce(Call& n, bool largest) {
  const int axis = n.axis(0, n[0]->rank());
  Value* found = n.make(op::ArgReduce{{axis, axis + 1}, largest, n.flag("select_last_index")}, {n[0]});
  return drop_axes_unless_kept(n, found, {axis});
}

Value* cumulative(Call& n, op::CumSum::Kind kind) {
  const int axis = absolute_axis(n.integer_of(1), n[0]->rank());
  const bool reversed = n.flag("reverse");
  Value* x = reversed ? n.reverse(n[0], axis) : n[0];
  if (n.flag("exclusive")) {
    Type first = x->type;
    first.shape[axis] = 1;
    x = n.slice(n.concat({n.filled(first, kind == op::CumSum::product ? 1 : 0), x}, axis), axis, 0, x->dim(axis));
  }
  x = n.make(op::CumSum{{axis, axis + 1}, kind}, {x});
  return reversed ? n.reverse(x, axis) : x;
}

Value* log_cum_sum_exp(Call& n) {
  const int axis = n.axis(0, n[0]->rank());
  return n.make(op::CumSum{{axis, axis + 1}, op::CumSum::log_sum_exp}, {n[0]});
}

op::AlongAxes softmax_axes(Call& n) {
  const bool takes_later_axes = n.opset < 13;
  const int axis = n.axis(takes_later_axes ? 1 : -1, n[0]->rank());
  return {axis, takes_later_axes ? n[0]->rank() : axis + 1};
}

Value* hardmax(Call& n) {
  const op::AlongAxes axes = softmax_axes(n);
  Shape line(n[0]->rank(), 1);
  for (int axis = axes.first; axis < axes.last; ++axis) line[axis] = n[0]->dim(axis);
  return n.cast(n.equal(n.make(op::ArgReduce{axes}, {n[0]}), n.reshape(n.iota(product(line)), line)), n[0]->dtype());
}

struct Moments {
  Value* mean;
  Value* variance;
};

Moments moments(Call& n, Value* x, const Axes& axes) {
  Value* mean = n.mean(x, axes);
  Value* deviation = n.sub(x, mean);
  return {mean, n.mean(n.mul(deviation, deviation), axes)};
}

Value* mean_variance_norm(Call& n) {
  Axes axes = n.axes(n.input_count(), n[0]->rank()).value_or(Axes{0, 2, 3});
  if (axes.empty()) axes = axis_range(0, n[0]->rank());
  Value* x = n.widened(n[0]);
  const auto [mean, variance] = moments(n, x, axes);
  return n.cast(n.div(n.sub(x, mean), n.add(n.unary(Unary::sqrt, variance), n.real("epsilon", 1e-9F))), n[0]->dtype());
}

Value* normalized(Call& n, Value* x, int first, bool centered = true) {
  n.ignore({"stash_type"});  // Statistics are never kept in less than f32.
  return n.make(op::Normalize{{first, x->rank()}, n.real("epsilon", 1e-5F), centered}, {x});
}

Value* per_channel(Call& n, std::size_t input) { return n.cast(n.along(n[input], 1, n[0]->rank()), n[0]->dtype()); }

Values batch_norm(Call& n) {
  Value* x = n.widened(n[0]);
  const bool is_per_channel = n.flag("spatial", true);
  const auto given = [&](std::size_t input) {
    return n.cast(is_per_channel && x->rank() != 1 ? n.along(n[input], 1, x->rank()) : n[input], x->dtype());
  };
  const bool trains = n.flag("training_mode");
  const double momentum = n.real("momentum", 0.9F);
  const auto [mean, variance] =
      trains ? moments(n, x, joined({0}, axis_range(2, x->rank()))) : Moments{given(3), given(4)};
  Value* scale = n.div(given(1), n.unary(Unary::sqrt, n.add(variance, n.real("epsilon", 1e-5F))));
  Value* y = n.cast(n.add(n.mul(x, scale), n.sub(given(2), n.mul(mean, scale))), n[0]->dtype());
  if (!trains) return {y};
  const auto running = [&](std::size_t input, Value* current) {
    return n.cast(n.flattened(n.add(n.mul(given(input), momentum), n.mul(current, 1 - momentum))), n[input]->dtype());
  };
  return {y, running(3, mean), running(4, variance)};
}

Results layer_norm(Call& n) {
  const int first = n.axis(-1, n[0]->rank());
  Value* y = n.mul(normalized(n, n[0], first), n[1]);
  Values results{n.has(2) ? n.add(y, n[2]) : y};
  if (n.output_count() == 1) return results;
  const auto [mean, variance] = moments(n, n.widened(n[0]), axis_range(first, y->rank()));
  Value* scale = n.div(1.0, n.unary(Unary::sqrt, n.add(variance, n.real("epsilon", 1e-5F))));
  const DType stashed = n.dtype("stash_type", DType::f32);
  return joined(results, {n.cast(mean, stashed), n.cast(scale, stashed)});
}

Value* group_norm(Call& n) {
  require(n[0]->rank() >= 2, "{} has no channels", n[0]->type);
  const Dim groups = n.get<Index>("num_groups");
  const Shape& shape = n[0]->shape();
  const Dim per_group = floor_div(shape[1], groups);
  Value* grouped = n.reshape(n[0], joined({shape[0], groups, per_group}, part(shape, 2, shape.size())));
  const auto factor = [&](std::size_t input) {  // One per group, before operator set 21.
    return n.opset < 21 ? n.repeat(per_channel(n, input), 1, 1, per_group) : per_channel(n, input);
  };
  return n.add(n.mul(n.reshape(normalized(n, grouped, 2), shape), factor(1)), factor(2));
}

Value* lp_norm(Call& n) {
  const Index p = n.integer("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  Value* x = n.widened(n[0]);
  Value* norm = (p == 1 ? l1_norm : l2_norm)(n, x, {n.axis(-1, x->rank())});
  return n.cast(n.select(n.equal(norm, 0.0), 0.0, n.div(x, norm)), n[0]->dtype());
}

}  // namespace

void add_reductions(Table& table) {
  for (const auto& [type, kind] : {std::pair{"ReduceSum", Reduce::sum}, std::pair{"ReduceProd", Reduce::product},
                                   std::pair{"ReduceMin", Reduce::min}, std::pair{"ReduceMax", Reduce::max}})
    table[type] = reduction([kind = kind](Call& n, Value* x, const Axes& axes) { return n.reduce(kind, x, axes); });
  table["ReduceMean"] = reduction([](Call& n, Value* x, const Axes& axes) { return n.mean(x, axes); });
  table["ReduceSumSquare"] = reduction(sum_of_squares);
  table["ReduceL1"] = reduction(l1_norm);
  table["ReduceL2"] = reduction(l2_norm);
  table["ReduceLogSum"] =
      reduction([](Call& n, Value* x, const Axes& axes) { return n.unary(Unary::log, sum(n, n.as_real(x), axes)); });
  table["ReduceLogSumExp"] = reduction(log_sum_exp);
  table["ArgMax"] = [](Call& n) { return arg_reduce(n, true); };
  table["ArgMin"] = [](Call& n) { return arg_reduce(n, false); };
  table["CumSum"] = [](Call& n) { return cumulative(n, op::CumSum::sum); };
  table["CumProd"] = [](Call& n) { return cumulative(n, op::CumSum::product); };
  table["LogCumSumExp"] = log_cum_sum_exp;
  table["Softmax"] = [](Call& n) { return n.make(op::Softmax{softmax_axes(n), false}, {n[0]}); };
  table["LogSoftmax"] = [](Call& n) { return n.make(op::Softmax{softmax_axes(n), true}, {n[0]}); };
  table["Hardmax"] = hardmax;
  table["MeanVarianceNormalization"] = mean_variance_norm;
  table["BatchNormalization"] = batch_norm;
  table["LayerNormalization"] = layer_norm;
  table["GroupNormalization"] = group_norm;
  table["LpNormalization"] = lp_norm;
  table["RMSNormalization"] = [](Call& n) {
    return n.mul(n.cast(normalized(n, n[0], n.axis(-1, n[0]->rank()), false), n[1]->dtype()), n[1]);
  };
  table["InstanceNormalization"] = [](Call& n) {
    return n.add(n.mul(normalized(n, n[0], 2), per_channel(n, 1)), per_channel(n, 2));
  };
}

}  // namespace legato::onnx
