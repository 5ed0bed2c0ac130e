// Layers that read or write at the places that another tensor names.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

using op::Reduce;

Value* gather(Call& n) {
  const int axis = axis_input(n, 2, n[0]->rank());
  Index batch = n.integer("batch_dims", 0);
  if (batch < 0) batch += n[1]->rank();
  require(batch >= 0 && batch <= std::min(axis, n[1]->rank()), "{} batch axes do not fit axis {} and the indices {}",
          batch, axis, n[1]->type);
  return n.make(op::Gather(axis, static_cast<int>(batch)), {n[0], n[1]});
}

Value* gather_nd(Call& n) {
  const Index batch = n.integer("batch_dims", 0);
  Value* y = via(n, "GatherND", {n[0], n.cast(n[1], DType::i64)}, {{"batch_dims", batch}});
  if (n.opset >= 8 || batch < 2) return y;
  return n.reshape(y, joined({product(part(y->shape(), 0, batch))}, part(y->shape(), batch, y->rank())));
}

Value* scatter_update(Call& n) {
  const int axis = axis_input(n, 3, n[0]->rank());
  Shape shape = n[0]->shape();
  shape[axis] = product(n[1]->shape());
  Value* updates = n.move_axis(n.reshape(n[2], shape), axis, 0);
  return n.move_axis(n.scatter(n.move_axis(n[0], axis, 0), n.flattened(n[1]), updates), 0, axis);
}

Value* scatter_elements(Call& n) {
  enum Reduction : std::uint8_t { none, sum, prod, min, max, mean };
  constexpr std::array kNames{"none", "add", "mul", "min", "max", "mean"};
  const std::size_t reduction = n.choice("reduction", {"none", "sum", "prod", "min", "max", "mean"});
  const auto scattered = [&](Value* data, Value* updates, std::size_t how) {
    return via(n, "ScatterElements", {data, n[1], updates}, {{"axis", n.integer_of(3)}, {"reduction", kNames.at(how)}});
  };
  if (n.flag("use_init_val", true) || reduction == none) return scattered(n[0], n[2], reduction);

  // What was there takes no part, so it first gives way to something that changes nothing.
  Value* neutral = reduction == min || reduction == max ? n[2] : n.filled(n[2]->type, reduction == prod ? 1 : 0);
  Value* total = scattered(scattered(n[0], neutral, none), n[2], reduction == mean ? std::size_t{sum} : reduction);
  if (reduction != mean) return total;
  Value* count = n.max(scattered(n.filled(n[0]->type, 0), n.filled(n[2]->type, 1), sum), 1.0);
  Value* quotient = n.div(n.as_real(total), n.as_real(count));
  return n.cast(is_float(total->dtype()) ? quotient : n.unary(op::Unary::floor, quotient), total->dtype());
}

Value* scatter_nd(Call& n) {
  constexpr std::size_t kSubtract = 1;
  constexpr std::array kNames{"none", "add", "add", "mul", "min", "max"};
  const std::size_t reduction = n.choice("reduction", {"none", "sub", "sum", "prod", "min", "max"});
  Value* updates = n[1]->rank() == 1 && n[1]->dim(0) == n[0]->rank() ? n.reshape(n[2], {}) : n[2];
  return via(n, "ScatterND", {n[0], n[1], reduction == kSubtract ? n.sub(0.0, updates) : updates},
             {{"reduction", kNames.at(reduction)}});
}

Value* one_hot(Call& n) {
  const bool counts_from_end = n.choice("negative_indices_mode", {"ignore_negative", "normalize"}) == 1;
  Value* indices = n.cast(n[0], DType::i64);
  if (!counts_from_end) indices = n.select(n.less(indices, 0.0), n.scalar(DType::i64, n.size_of(1)), indices);
  return via(n, "OneHot", {indices, n[1], n.stack({n.reshape(n[3], {}), n.reshape(n[2], {})}, 0)},
             {{"axis", n.integer("axis", -1)}});
}

Value* reverse_sequence(Call& n) {
  const int rank = n[0]->rank();
  Axes order{absolute_axis(n.integer("seq_axis", 1), rank), absolute_axis(n.integer("batch_axis", 0), rank)};
  require(order[0] != order[1], "the batch and the sequence lie along the same axis");
  for (const int axis : axis_range(0, rank))
    if (!contains(order, axis)) order.push_back(axis);
  return n.transpose(via(n, "ReverseSequence", {n.transpose(n[0], order), n.cast(n[1], DType::i64)}), inverse(order));
}

/// The rows of an embedding table that the second input names, weighted by another input if that is given.
Value* embeddings(Call& n, std::size_t weights) {
  Value* rows = n.gather(n[0], n[1], 0);
  if (!n.has(weights)) return rows;
  return n.mul(rows, n.reshape(n[weights], joined(n[1]->shape(), Shape(n[0]->rank() - 1, 1))));
}

bool averages(Call& n) { return n.choice("reduction", {"sum", "mean"}) == 1; }

Value* packed_bags(Call& n) {
  require_rank(n[1], 2);
  Value* rows = embeddings(n, 2);
  return n.remove_axis(averages(n) ? n.mean(rows, {1}) : n.reduce(Reduce::sum, rows, {1}), 1);
}

/// Adds each embedding to its bag. Input `fallback` names the row for empty bags, and the next one holds weights.
Value* bags(Call& n, Value* owners, const Dim& count, std::size_t fallback) {
  require_rank(n[1], 1);
  Value* rows = embeddings(n, fallback + 1);
  const DType dtype = rows->dtype();
  Value* y =
      n.scatter(n.filled({dtype, joined({count}, part(rows->shape(), 1, rows->rank()))}, 0), owners, rows, Reduce::sum);
  Value* members =
      n.scatter(n.filled({DType::i64, {count}}, 0), owners, n.filled({DType::i64, owners->shape()}, 1), Reduce::sum);
  members = n.along(members, 0, y->rank());
  if (averages(n)) y = n.div(y, n.cast(n.max(members, 1.0), dtype));
  if (!n.has(fallback)) return y;
  Value* row = n.reshape(n[fallback], {});
  return n.select(n.min(n.equal(members, 0.0), n.less(-1.0, row)), n.gather(n[0], n.max(row, 0.0), 0), y);
}

Value* bags_by_offsets(Call& n) {
  require_rank(n[2], 1);
  const Dim length = product(n[1]->shape());
  Value* starts =
      n.scatter(n.filled({DType::i64, {length + 1}}, 0), n[2], n.filled({DType::i64, n[2]->shape()}, 1), Reduce::sum);
  // Bag 0 takes what comes before the first offset.
  Value* owners = n.slice(n.make(op::CumSum{{0, 1}}, {starts}), 0, 0, length);
  return n.slice(bags(n, owners, n[2]->dim(0) + 1, 3), 0, 1, n[2]->dim(0));
}

}  // namespace

void add_indexing(Table& table) {
  table["openvino.Gather"] = gather;
  table["openvino.GatherElements"] = [](Call& n) { return n.apply("GatherElements", {n[0], n[1]}); };
  table["openvino.GatherND"] = gather_nd;
  table["openvino.ScatterUpdate"] = scatter_update;
  table["openvino.ScatterElementsUpdate"] = scatter_elements;
  table["openvino.ScatterNDUpdate"] = scatter_nd;
  table["openvino.OneHot"] = one_hot;
  table["openvino.ReverseSequence"] = reverse_sequence;
  table["openvino.EmbeddingBagPackedSum"] = table["openvino.EmbeddingBagPacked"] = packed_bags;
  table["openvino.EmbeddingBagOffsetsSum"] = table["openvino.EmbeddingBagOffsets"] = bags_by_offsets;
  table["openvino.EmbeddingSegmentsSum"] = [](Call& n) { return bags(n, n[2], n.size_of(3), 4); };
}

}  // namespace legato::openvino
