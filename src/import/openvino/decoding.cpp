// Layers that turn scores and beams into sequences of tokens.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

/// Where no element up to this one along the axis is true.
Value* is_before_first(Builder& b, Value* flags, int axis) {
  return b.equal(b.make(op::CumSum{{axis, axis + 1}}, {b.cast(flags, DType::f32)}), 0.0);
}

/// From scores [N, T, C]: the tokens [N, T], followed by -1s, and their counts [N].
Values greedy_tokens(Call& n, Value* scores, Value* is_heard, Value* blank, bool merges) {
  const Dim length = scores->dim(1);
  Value* best = n.remove_axis(n.make(op::ArgReduce{{2, 3}}, {scores}), 2);
  Value* is_kept = n.min(is_heard, n.logical_not(n.equal(best, blank)));
  if (merges) {
    Value* previous = n.slice(n.concat({n.filled({DType::i64, {best->dim(0), 1}}, -1), best}, 1), 1, 0, length);
    is_kept = n.min(is_kept, n.logical_not(n.equal(best, previous)));
  }
  return {n.gather_along(n.select(is_kept, best, -1.0), n.make(op::TopK{1, length}, {is_kept}), 1),
          n.remove_axis(n.reduce(op::Reduce::sum, n.cast(is_kept, DType::i64), {1}), 1)};
}

Value* decode_with_mask(Call& n) {
  require_rank(n[0], 3);
  require_rank(n[1], 2);
  Value* is_heard = is_before_first(n, n.equal(n.move_axis(n[1], 1, 0), 0.0), 1);
  Value* tokens = greedy_tokens(n, n.move_axis(n[0], 1, 0), is_heard, n.scalar(DType::i64, n[0]->dim(2) - 1),
                                n.flag("ctc_merge_repeated", true))[0];
  return n.cast(n.reshape(tokens, joined(tokens->shape(), {1, 1})), n[0]->dtype());
}

Values decode_with_lengths(Call& n) {
  require_rank(n[0], 3);
  Value* is_heard = n.less(n.iota(n[0]->dim(1)), n.along(n.cast(n[1], DType::i64), 0, 2));
  Value* blank = n.has(2) ? n.cast(n.reshape(n[2], {}), DType::i64) : n.scalar(DType::i64, n[0]->dim(2) - 1);
  const Values found = greedy_tokens(n, n[0], is_heard, blank, n.flag("merge_repeated", true));
  return {n.cast(found[0], element_type(n, "classes_index_type", DType::i32)),
          n.cast(found[1], element_type(n, "sequence_length_type", DType::i32))};
}

/// Follows each beam back through its parents. Every round doubles the number of steps that a link spans.
Value* gather_tree(Call& n) {
  require_rank(n[0], 3);
  require_rank(n[1], 3);
  const Shape& shape = n[0]->shape();
  const Dim& length = shape[0];
  Value* is_live = n.less(n.along(n.iota(length), 0, 3), n.along(n.cast(n[2], DType::i64), 1, 3));
  Value* own = n.iota(shape[2]);
  const auto later = [&](Value* links, Index steps) {
    return n.slice(n.concat({links, n.broadcast(own, {steps, shape[1], shape[2]})}, 0), 0, steps, length);
  };
  Value* beams = later(n.select(is_live, n.cast(n[1], DType::i64), own), 1);
  for (Index span = 1; span < kMaxOpenAxis && !n.holds(1 - is_less(span, length)); span *= 2)
    beams = n.gather_along(beams, later(beams, span), 2);

  Value* end = n.cast(n.reshape(n[3], {}), n[0]->dtype());
  Value* tokens = n.select(is_live, n.gather_along(n[0], beams, 2), end);
  return n.select(is_before_first(n, n.equal(tokens, end), 0), tokens, end);
}

}  // namespace

void add_decoding(Table& table) {
  table["openvino.CTCGreedyDecoder"] = decode_with_mask;
  table["openvino.CTCGreedyDecoderSeqLen"] = decode_with_lengths;
  table["openvino.GatherTree"] = gather_tree;
}

}  // namespace legato::openvino
