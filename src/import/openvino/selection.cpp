// Layers that choose or rank elements by their values.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

Values top_k(Call& n) {
  n.ignore({"stable"});  // Equal elements always keep their order.
  const int axis = absolute_axis(n.get<Index>("axis"), n[0]->rank());
  const bool largest = n.choice("mode", {"max", "min"}) == 0;
  op::TopK ranking{axis, min(n.size_of(1), n[0]->dim(axis)), largest};
  Value* positions = n.make(ranking, {n[0]});
  if (n.choice("sort", {"value", "index", "none"}) == 1) {
    ranking.largest = false;
    positions = n.gather_along(positions, n.make(ranking, {positions}), axis);
  }
  return {n.gather_along(n[0], positions, axis), n.cast(positions, element_type(n, "index_element_type", DType::i32))};
}

Value* non_zero(Call& n) {
  return n.cast(via(n, "NonZero", {n.with_rank(n[0], std::max(n[0]->rank(), 1))}),
                element_type(n, "output_type", DType::i64));
}

Values unique(Call& n) {
  Attributes attributes{{"sorted", passed_flag(n, "sorted", true)}};
  if (n.has(1)) attributes["axis"] = n.integer_of(1);
  const Values found = n.as_onnx("Unique", {n[0]}, attributes);
  const DType index = element_type(n, "index_element_type", DType::i64);
  return {found[0], n.cast(found[1], index), n.cast(found[2], index),
          n.cast(found[3], element_type(n, "count_element_type", DType::i64))};
}

/// How many of the bounds, which lie along their last axis, come before each value.
Value* bounds_passed(Call& n, Value* values, Value* bounds, bool counts_equal) {
  require(bounds->rank() > 0, "the bounds {} are not a list", bounds->type);
  const DType dtype = values->dtype() == bounds->dtype() ? values->dtype() : DType::f64;
  if (bounds->rank() > 1) bounds = n.insert_axis(bounds, -2);
  Value* is_passed = n.binary(counts_equal ? op::Binary::less_equal : op::Binary::less, n.cast(bounds, dtype),
                              n.insert_axis(n.cast(values, dtype), -1));
  return n.remove_axis(n.reduce(op::Reduce::sum, n.cast(is_passed, element_type(n, "output_type", DType::i64)), {-1}),
                       -1);
}

/// Before operator set 5 the result has a fixed length, and is filled up with -1.
Values non_max_suppression(Call& n) {
  enum Input : std::uint8_t { boxes, scores, most, overlap, least_score, sigma };
  require_rank(n[scores], 3);
  require(!n.has(sigma) || n.reals_of(sigma) == std::vector{0.0F}, "soft suppression is not supported");
  const DType dtype = element_type(n, "output_type", DType::i64);
  Value* threshold =
      n.has(least_score) ? n.cast(n[least_score], n[scores]->dtype()) : n.scalar(n[scores]->dtype(), 0.0);
  Value* rows =
      via(n, "NonMaxSuppression", {n[boxes], n[scores], optional_input(n, most), optional_input(n, overlap), threshold},
          {{"center_point_box", static_cast<Index>(n.choice("box_encoding", {"corner", "center"}))}});
  const Dim count = rows->dim(0);
  Value* kept_scores = via(n, "GatherND", {n[scores], rows});
  if (n.flag("sort_result_descending", true)) {
    Value* order = n.make(op::TopK{0, count}, {kept_scores});
    rows = n.gather(rows, order, 0);
    kept_scores = n.gather(kept_scores, order, 0);
  }
  if (n.opset >= 5) {
    Value* owners = n.cast(n.slice(rows, 1, 0, 2), kept_scores->dtype());
    return {n.cast(rows, dtype), n.concat({owners, n.insert_axis(kept_scores, 1)}, 1), n.cast(n.sizes({count}), dtype)};
  }
  const Shape& s = n[scores]->shape();
  const Dim each = clamp(n.has(most) ? n.size_of(most) : 0, 0, s[2]);
  const Dim length = n.opset < 4 ? min(s[2], each * s[1]) : each * s[0] * s[1];
  return {n.cast(filled_up(n, n.slice(rows, 0, 0, min(count, length)), 0, length, -1), dtype)};
}

}  // namespace

void add_selection(Table& table) {
  table["openvino.TopK"] = top_k;
  table["openvino.NonZero"] = non_zero;
  table["openvino.Unique"] = unique;
  table["openvino.Bucketize"] = [](Call& n) { return bounds_passed(n, n[0], n[1], !n.flag("with_right_bound", true)); };
  table["openvino.SearchSorted"] = [](Call& n) { return bounds_passed(n, n[1], n[0], n.flag("right_mode")); };
  table["openvino.NonMaxSuppression"] = non_max_suppression;
}

}  // namespace legato::openvino
