// Reductions, softmax and normalisation.
#include <cmath>

#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

using op::Reduce;
using op::Unary;

Value* reduction(Call& n, std::string_view type) {
  const Axes axes = axis_set(n, 1, std::max(n[0]->rank(), 1));
  const Extents named = n[0]->rank() == 0 ? Extents() : Extents(axes.begin(), axes.end());
  return via(n, type, {n[0]},
             {{"axes", named}, {"keepdims", passed_flag(n, "keep_dims")}, {"noop_with_empty_axes", Index{1}}});
}

Value* cumulative_sum(Call& n) { return n.apply("CumSum", {n[0], n.has(1) ? n[1] : integer_list(n, {0})}); }

Value* softmax(Call& n, bool log) {
  const int axis = n.axis(1, n[0]->rank());
  return n.make(op::Softmax{{axis, axis + 1}, log}, {n[0]});
}

Axes variance_axes(Call& n) {
  const int rank = n[0]->rank();
  if (n.opset >= 6) return axis_set(n, 1, rank);
  Axes usual = axis_range(n.flag("across_channels") ? 1 : 2, rank);
  std::set<int> listed;
  for (const Index axis : n.find<Extents>("reduction_axes").value_or(Extents()))
    listed.insert(absolute_axis(axis, rank));
  return listed.empty() ? usual : Axes(listed.begin(), listed.end());
}

Value* mean_variance_norm(Call& n) {
  const Axes axes = variance_axes(n);
  const auto epsilon = n.get<float>("eps");
  const bool scales = n.flag("normalize_variance", true);
  const bool is_inside = n.choice("eps_mode", {"inside_sqrt", "outside_sqrt"}) == 0;
  if (scales && is_inside && !axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes))
    return n.make(op::Normalize{{axes.front(), axes.back() + 1}, epsilon}, {n[0]});
  Value* x = n.widened(n[0]);
  x = n.sub(x, n.mean(x, axes));
  if (scales) {
    Value* variance = n.mean(n.mul(x, x), axes);
    x = n.div(
        x, is_inside ? n.unary(Unary::sqrt, n.add(variance, epsilon)) : n.add(n.unary(Unary::sqrt, variance), epsilon));
  }
  return n.cast(x, n[0]->dtype());
}

Value* divided_by_length(Call& n, const Axes& axes, op::Binary::Kind guard, float epsilon) {
  Value* x = n.widened(n[0]);
  Value* squares = n.reduce(Reduce::sum, n.mul(x, x), axes);
  return n.cast(n.div(x, n.unary(Unary::sqrt, n.binary(guard, squares, epsilon))), n[0]->dtype());
}

Value* normalize_l2(Call& n) {
  const Axes axes = axis_set(n, 1, n[0]->rank());
  const auto guard = n.choice("eps_mode", {"add", "max"}) == 0 ? op::Binary::add : op::Binary::max;
  const auto epsilon = n.get<float>("eps");
  // Without axes, each element is defined as divided by itself.
  if (axes.empty()) return n.cast(n.cast(n[0], DType::boolean), n[0]->dtype());
  return divided_by_length(n, axes, guard, epsilon);
}

Value* local_response_norm(Call& n) {
  const Axes axes = axis_set(n, 1, n[0]->rank());
  const Index size = positive(n, "size");
  require(size % 2 == 1, "a window of the even size {} has no agreed centre", size);
  Value* x = n.widened(n[0]);
  Value* total = n.mul(x, x);
  for (const int axis : axes) {
    const op::Window window{.size = size, .before = size / 2, .count = x->dim(axis)};
    total = n.move_axis(n.make(op::Pool{{{window}}, op::Pool::sum}, {n.move_axis(total, axis, -1)}), -1, axis);
  }
  const double scale = n.get<float>("alpha") / std::pow(size, axes.size());
  Value* base = n.add(n.mul(total, scale), n.real("bias", 1));
  return n.cast(n.div(x, n.binary(op::Binary::pow, base, n.get<float>("beta"))), n[0]->dtype());
}

Value* batch_norm(Call& n) {
  // Operator set 1 is written with the data third, though it is specified with the data first.
  const Values inputs = n[2]->rank() > 1 ? Values{n[2], n[0], n[1], n[3], n[4]} : Values{n[0], n[1], n[2], n[3], n[4]};
  return via(n, "BatchNormalization", inputs, {{"epsilon", n.get<float>("epsilon")}});
}

Value* group_norm(Call& n) {
  return via(n, "GroupNormalization", {n[0], n[1], n[2]},
             {{"num_groups", positive(n, "num_groups")}, {"epsilon", n.get<float>("epsilon")}});
}

}  // namespace

void add_reductions(Table& table) {
  for (const std::string_view type :
       {"openvino.ReduceSum", "openvino.ReduceProd", "openvino.ReduceMin", "openvino.ReduceMax", "openvino.ReduceMean",
        "openvino.ReduceL1", "openvino.ReduceL2"})
    table[type] = [type](Call& n) { return reduction(n, own_name(type)); };
  table["openvino.ReduceLogicalAnd"] = [](Call& n) { return reduction(n, "ReduceMin"); };
  table["openvino.ReduceLogicalOr"] = [](Call& n) { return reduction(n, "ReduceMax"); };
  table["openvino.CumSum"] = cumulative_sum;
  table["openvino.Softmax"] = [](Call& n) { return softmax(n, false); };
  table["openvino.LogSoftmax"] = [](Call& n) { return softmax(n, true); };
  table["openvino.MVN"] = mean_variance_norm;
  table["openvino.NormalizeL2"] = normalize_l2;
  table["openvino.GRN"] = [](Call& n) { return divided_by_length(n, {1}, op::Binary::add, n.real("bias", 1)); };
  table["openvino.LRN"] = local_response_norm;
  table["openvino.BatchNormInference"] = batch_norm;
  table["openvino.GroupNormalization"] = group_norm;
}

}  // namespace legato::openvino
