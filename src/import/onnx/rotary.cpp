#include "import/onnx/rotary.hpp"

#include "import/onnx/heads.hpp"

namespace legato::onnx {

Rotation Rotation::at(Builder& b, Value* positions) const {
  return {b.gather(cosines, positions, 0), b.gather(sines, positions, 0), interleaved};
}

Value* Rotation::apply(Builder& b, Value* heads) const {
  require(heads->rank() == 4 && cosines->rank() == 3 && sines->rank() == 3 &&
              (heads->dim(3) - cosines->dim(2) * 2).highest() >= 0,
          "the cosines {} and sines {} do not fit the heads {}", cosines->type, sines->type, heads->type);
  const Dim pairs = cosines->dim(2);
  const Shape rows = part(heads->shape(), 0, 3);
  Value* x = b.widened(heads);
  Value* first = b.slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  Value* second = interleaved ? b.slice(x, 3, 1, pairs, 2) : b.slice(x, 3, pairs, pairs);
  Value* cosine = b.insert_axis(b.widened(cosines), 1);
  Value* sine = b.insert_axis(b.widened(sines), 1);
  Value* real = b.reshape(b.sub(b.mul(first, cosine), b.mul(second, sine)), first->shape());
  Value* imaginary = b.reshape(b.add(b.mul(first, sine), b.mul(second, cosine)), first->shape());
  Value* turned = interleaved ? b.reshape(b.stack({real, imaginary}, 4), joined(rows, {pairs * 2}))
                              : b.concat({real, imaginary}, 3);
  return b.cast(b.concat({turned, b.slice(x, 3, pairs * 2, x->dim(3) - pairs * 2)}, 3), heads->dtype());
}

Value* positions_from(Builder& b, Value* first, const Dim& length) {
  return b.add(b.along(b.cast(first, DType::i64), 0, 2), b.iota(length));
}

namespace {

/// `heads` counts only where the input does not have them as an axis.
Value* rotated(Call& n, const Rotation& rotation, const Dim& heads) {
  const bool is_joined = n[0]->rank() == 3;
  Value* x = is_joined ? split_heads(n, n[0], heads) : n[0];
  Value* y = rotation.apply(n, x);
  const Index given = n.integer("rotary_embedding_dim", 0);
  const Dim turned = given == 0 ? x->dim(3) : given;
  require(n.may_hold(is_equal(turned, rotation.cosines->dim(2) * 2)), "{} angles cannot turn {} features",
          rotation.cosines->dim(2), turned);
  return is_joined ? join_heads(n, y) : y;
}

Value* standard(Call& n) {
  const Rotation tables{n[1], n[2], n.flag("interleaved")};
  return rotated(n, n.has(3) ? tables.at(n, n[3]) : tables, n.integer("num_heads", 0));
}

Value* microsoft(Call& n) {
  require(!n.flag("is_packed_batching") && n.real("scale", 1) == 1, "packed batches and a scale are not supported");
  require(n[0]->rank() >= 3 && n[2]->rank() == 2, "the table {} does not fit the input {}", n[2]->type, n[0]->type);
  Value* positions = n[1]->rank() < 2 ? positions_from(n, n.reshape(n[1], {}), n[0]->dim(-2)) : n[1];
  const Index heads = n.integer("num_heads", 0);
  return rotated(n, Rotation{n[2], n[3], n.flag("interleaved")}.at(n, positions),
                 heads == 0 ? floor_div(n[0]->dim(-1), n[2]->dim(1) * 2) : heads);
}

}  // namespace

void add_rotary(Table& table) {
  table["RotaryEmbedding"] = standard;
  table["com.microsoft.RotaryEmbedding"] = microsoft;
}

}  // namespace legato::onnx
