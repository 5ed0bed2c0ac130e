// Operators that choose elements by their values. How many they find is measured at run time.
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Binary;
using op::Reduce;

/// The positions of the elements that are not zero, in the flattened tensor.
Value* true_positions(Call& n, Value* x) {
  Value* mask = n.cast(n.flattened(x), DType::boolean);
  return n.make(op::TopK{0, n.measure(n.reduce(Reduce::sum, n.cast(mask, DType::i64), {0}))}, {mask});
}

/// Positions in a flattened tensor, as one vector of coordinates for each axis.
Values coordinates(Call& n, Value* flat, const Shape& shape) {
  Values result(shape.size());
  for (auto axis = std::ssize(shape) - 1; axis > 0; --axis) {
    Value* length = n.scalar(DType::i64, shape[axis]);
    result[axis] = n.binary(Binary::remainder, flat, length);
    flat = n.div(flat, length);
  }
  result.front() = flat;
  return result;
}

Value* non_zero(Call& n) {
  Value* flat = true_positions(n, n[0]);
  if (n[0]->rank() == 0) return n.filled({DType::i64, {0, flat->dim(0)}}, 0);
  return n.stack(coordinates(n, flat, n[0]->shape()), 0);
}

/// The first input and its "axis"; without that attribute, the input is flattened.
std::pair<Value*, int> input_along_axis(Call& n) {
  if (const auto axis = n.find<Index>("axis")) return {n[0], absolute_axis(*axis, n[0]->rank())};
  return {n.flattened(n[0]), 0};
}

Value* compress(Call& n) {
  require(n[1]->rank() == 1, "the condition {} is not a vector", n[1]->type);
  const auto [x, axis] = input_along_axis(n);
  return n.gather(x, true_positions(n, n[1]), axis);
}

Values top_k(Call& n) {
  n.ignore({"sorted"});  // Sorted is one of the orders that unsorted may be.
  const int axis = n.axis(-1, n[0]->rank());
  const Dim count = n.has(1) ? n.size_of(1) : n.get<Index>("k");
  const bool largest = n.flag("largest", true);
  Value* positions = n.make(op::TopK{axis, count, largest}, {n[0]});
  return {n.gather_along(n[0], positions, axis), positions};
}

Values unique(Call& n) {
  const auto [x, axis] = input_along_axis(n);
  Value* rows = n.move_axis(x, axis, 0);
  const Dim length = rows->dim(0);
  Value* groups = n.make(op::DenseRank(), {n.reshape(rows, {length, product(std::span(rows->shape()).subspan(1))})});
  const Dim count = n.measure(n.max(n.add(n.reduce(Reduce::max, groups, {0}), 1.0), 0.0));

  Value* zeros = n.filled({DType::i64, {count}}, 0);
  const auto first_members = [&] {
    return n.scatter(n.broadcast(n.scalar(DType::i64, length), {count}), groups, n.iota(length), Reduce::min);
  };
  if (!n.flag("sorted", true)) {
    Value* by_appearance = n.make(op::TopK{0, count, false}, {first_members()});
    groups = n.gather(n.scatter(zeros, by_appearance, n.iota(count)), groups, 0);
  }
  Value* firsts = first_members();
  return {n.gather(x, firsts, axis), firsts, groups, n.scatter(zeros, groups, n.filled(groups->type, 1), Reduce::sum)};
}

Value* corners(Call& n, Value* boxes) {
  if (!n.flag("center_point_box")) return boxes;
  Value* centre = n.slice(boxes, 2, 0, 2);
  Value* half = n.mul(n.slice(boxes, 2, 2, boxes->dim(2) - 2), 0.5);
  return n.concat({n.sub(centre, half), n.add(centre, half)}, 2);
}

Value* non_max_suppression(Call& n) {
  Value* scores = n[1];
  require(n[0]->rank() == 3 && scores->rank() == 3, "the boxes {} and scores {} are not both of rank 3", n[0]->type,
          scores->type);
  const Dim count = scores->dim(2);
  Value* candidates = n.make(op::TopK{2, count}, {scores});
  if (n.has(4))
    candidates = n.select(n.less(n.reshape(n[4], {}), n.gather_along(scores, candidates, 2)), candidates, -1.0);

  const Dim asked = n.has(2) ? n.size_of(2) : 0;
  const Dim limit = asked.lowest() >= kMaxOpenAxis ? count : clamp(asked, 0, count);
  Value* threshold = n.broadcast(n.has(3) ? n.reshape(n[3], {}) : n.scalar(DType::f32, 0.0), {scores->dim(0)});
  Value* kept = n.make(op::NonMaxSuppression{limit}, {corners(n, n[0]), candidates, threshold});

  Value* found = true_positions(n, n.less(-1.0, kept));
  Values columns = coordinates(n, found, kept->shape());
  columns.back() = n.gather(n.flattened(kept), found, 0);
  return n.stack(columns, 1);
}

}  // namespace

void add_selection(Table& table) {
  table["TopK"] = top_k;
  table["NonZero"] = non_zero;
  table["Compress"] = compress;
  table["Unique"] = unique;
  table["NonMaxSuppression"] = non_max_suppression;
}

}  // namespace legato::onnx
