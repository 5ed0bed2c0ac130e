// Matrix products and attention.
#include "import/onnx/heads.hpp"
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

Value* matmul(Call& n) {
  const auto operand = [&](Value* x, std::string_view flag) {
    return n.flag(flag) && x->rank() > 1 ? n.move_axis(x, -1, -2) : x;
  };
  return n.matmul(operand(n[0], "transpose_a"), operand(n[1], "transpose_b"));
}

Value* attention(Call& n) {
  enum Input : std::uint8_t { query, key, value, mask, scale, sink };
  require(n[query]->rank() >= 2 && n[key]->rank() >= 2, "the queries {} and keys {} are not matrices", n[query]->type,
          n[key]->type);
  Value* queries = n.widened(n[query]);
  const DType dtype = queries->dtype();
  queries =
      n.has(scale) ? n.mul(queries, n.cast(n.reshape(n[scale], {}), dtype)) : onnx::scaled_queries(n, queries, {});
  Value* scores = n.matmul(queries, n.move_axis(n.widened(n[key]), -1, -2));
  const Dim keys = scores->dim(-1);

  const bool is_causal = n.flag("causal");
  const bool is_masked = !is_causal && n.has(mask) && (n[mask]->rank() > 0 || !is_zeros(n[mask]));
  Value* bias = is_masked ? n.with_rank(n[mask], scores->rank()) : nullptr;
  if (is_causal)
    bias =
        n.binary(op::Binary::less_equal, n.iota(keys, DType::f32), n.along(n.iota(scores->dim(-2), DType::f32), 0, 2));
  if (bias) {
    bias = bias->dtype() == DType::boolean ? n.select(bias, n.scalar(dtype, 0.0), -kInfinity) : n.cast(bias, dtype);
    scores = n.add(scores, bias);
  }

  const int last = scores->rank() - 1;
  if (n.has(sink))
    scores = n.concat({scores, n.broadcast(n.cast(n[sink], dtype), joined(part(scores->shape(), 0, last), {1}))}, last);
  Value* shares = n.make(op::Softmax{{last, last + 1}}, {scores});
  if (n.has(sink)) shares = n.slice(shares, last, 0, shares->dim(last) - 1);
  Value* y = n.matmul(shares, n.widened(n[value]));
  // A query that may see no key gives zeros, not NaN.
  if (is_masked && n[mask]->dtype() == DType::boolean)
    y = n.select(n.equal(n.reduce(op::Reduce::max, bias, {-1}), -kInfinity), 0.0, y);
  return n.cast(y, n[query]->dtype());
}

}  // namespace

void add_products(Table& table) {
  table["openvino.MatMul"] = matmul;
  table["openvino.Einsum"] = [](Call& n) {
    return via(n, "Einsum", n.all_inputs(), {{"equation", n.verbatim("equation")}});
  };
  table["openvino.ScaledDotProductAttention"] = attention;
}

}  // namespace legato::openvino
