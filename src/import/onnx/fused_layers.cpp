// Operators that stand for a few simpler ones in a transformer: gates, residual normalisations and products.
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

Value* gated(Call& n, std::string_view activation, Value* gate) {
  Shape shape = n[0]->shape();
  require(unify(shape, n[1]->shape()), "the shapes of {} and {} differ", n[0]->type, n[1]->type);
  return n.cast(n.mul(n.apply(activation, {gate}), n.cast(n[1], gate->dtype())), n[0]->dtype());
}

Value* geglu(Call& n) { return gated(n, "Gelu", n.widened(n[0])); }

Value* plus_optional(Call& n, Value* x, std::size_t input) { return n.has(input) ? n.add(x, n.widened(n[input])) : x; }

Value* biased_gelu(Call& n, const char* approximation) {
  Value* x = plus_optional(n, n.widened(n[0]), 1);
  return n.cast(n.apply("Gelu", {x}, {{"approximate", std::string(approximation)}}), n[0]->dtype());
}

/// Normalises the last axis, with the factors of input `scale`.
Value* normalized(Call& n, std::string_view type, Value* x, std::size_t scale) {
  return n.apply(type, {x, n.widened(n[scale])}, {{"epsilon", 1e-12F}});
}

Results skip_norm(Call& n, bool centered) {
  require(!n.wants_output(1) && !n.wants_output(2), "the statistics that training needs are not supported");
  Value* sum = n.add(plus_optional(n, n.widened(n[0]), centered ? 4 : 3), n.widened(n[1]));
  Value* y = centered ? plus_optional(n, normalized(n, "LayerNormalization", sum, 2), 3)
                      : normalized(n, "RMSNormalization", sum, 2);
  return Values{n.cast(y, n[0]->dtype()), nullptr, nullptr, n.cast(sum, n[0]->dtype())};
}

Values embed_layer_norm(Call& n) {
  enum Input : std::uint8_t { ids, segment_ids, words, places, segments, scale, bias, mask, position_ids };
  n.ignore({"mask_index_type"});  // It only guides shape inference.
  require(n[ids]->rank() == 2, "the token numbers {} are not [batch, length]", n[ids]->type);
  const auto rows = [&](Input table, Value* indices) { return n.widened(n.gather(n[table], indices, 0)); };
  Value* sum = n.add(rows(words, n[ids]), rows(places, n.has(position_ids) ? n[position_ids] : n.iota(n[ids]->dim(1))));
  if (n.has(segment_ids)) sum = n.add(sum, rows(segments, n[segment_ids]));
  Value* y = plus_optional(n, normalized(n, "LayerNormalization", sum, scale), bias);

  Value* lengths = n.filled({DType::i32, {n[ids]->dim(0)}}, 0);
  if (n.has(mask))
    lengths = n.remove_axis(n.reduce(op::Reduce::sum, n.cast(n.equal(n[mask], 1.0), DType::i32), {1}), 1);
  return {n.cast(y, n[words]->dtype()), lengths, n.cast(sum, n[words]->dtype())};
}

Value* fused_matmul(Call& n) {
  const auto operand = [&](Value* x, std::string_view batch_flag, std::string_view flag) {
    if (n.flag(batch_flag)) x = n.move_axis(x, 0, -2);
    return n.flag(flag) && x->rank() > 1 ? n.move_axis(x, -1, -2) : x;
  };
  Value* y = n.matmul(operand(n[0], "transBatchA", "transA"), operand(n[1], "transBatchB", "transB"));
  const float alpha = n.real("alpha", 1);
  return alpha == 1 ? y : n.mul(y, alpha);
}

Value* grouped_matmul(Call& n) {
  require(n[0]->rank() == 2 && n[1]->rank() == 3 && n[2]->rank() == 2 && may_equal(n[0]->dim(0), n[2]->dim(0)),
          "the tokens {}, weights {} and groups {} do not fit together", n[0]->type, n[1]->type, n[2]->type);
  Value* x = n.widened(n[0]);
  Value* weights = n.flag("transB") ? n.move_axis(n.widened(n[1]), 1, 2) : n.widened(n[1]);
  Value* y = nullptr;
  // A copy of the weights for each choice pays only while that is less than all of them.
  if (n.surely_holds(is_less(product(n[2]->shape()), weights->dim(0)))) {
    y = n.remove_axis(n.matmul(n.insert_axis(n.insert_axis(x, 1), 1), n.gather(weights, n[2], 0)), 2);
  } else {
    y = n.make(op::Gather(1, 1), {n.move_axis(n.matmul(x, weights), 0, 1), n[2]});
  }
  return n.cast(n.has(3) ? n.add(y, n.gather(n.widened(n[3]), n[2], 0)) : y, n[0]->dtype());
}

}  // namespace

void add_fused_layers(Table& table) {
  table["GeGLU"] = geglu;
  table["SwiGLU"] = [](Call& n) { return gated(n, "Swish", n.widened(n[0])); };
  table["GroupedMatMul"] = grouped_matmul;
  // ONNX Runtime put this one in the default domain before the standard had its own.
  table["SimplifiedLayerNormalization"] = [](Call& n) { return n.apply("RMSNormalization", {n[0], n[1]}); };

  table["com.microsoft.Gelu"] = table["com.microsoft.BiasGelu"] = [](Call& n) { return biased_gelu(n, "none"); };
  table["com.microsoft.FastGelu"] = [](Call& n) { return biased_gelu(n, "tanh"); };
  table["com.microsoft.QuickGelu"] = [](Call& n) { return n.apply("Swish", {n[0]}, {{"alpha", 1.702F}}); };
  table["com.microsoft.SkipLayerNormalization"] = [](Call& n) { return skip_norm(n, true); };
  table["com.microsoft.SkipSimplifiedLayerNormalization"] = [](Call& n) { return skip_norm(n, false); };
  table["com.microsoft.EmbedLayerNormalization"] = embed_layer_norm;
  table["com.microsoft.FusedMatMul"] = fused_matmul;
}

}  // namespace legato::onnx
