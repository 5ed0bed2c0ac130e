// The standard's softmax attention.
#include "import/onnx/heads.hpp"

namespace legato::onnx {
namespace {

/// The scores in the type that `softmax_precision` asks for, unless theirs is at least as precise.
Value* with_softmax_precision(Call& n, Value* scores) {
  return n.dtype("softmax_precision", DType::f32) == DType::f64 ? n.cast(scores, DType::f64) : scores;
}

void add_mask(Call& n, Attention& attention, Value* mask) {
  if (mask->dtype() == DType::boolean) mask = n.select(mask, n.scalar(DType::f32, 0.0), Attention::kNever);
  require(is_float(mask->dtype()), "the mask {} is neither boolean nor real", mask->type);
  if (n.opset < 24) attention.add_bias(mask);
  else attention.add_short_bias(mask);
}

Values attention(Call& n) {
  enum Input : std::uint8_t { query, key, value, mask, past_key, past_value, key_count };
  enum Stage : std::uint8_t { product, capped, biased, weights };
  require(n.has(past_key) == n.has(past_value), "past keys and past values must be given together");
  require(!n.has(past_key) || !n.has(key_count), "a count of keys cannot be given with past keys");
  const bool is_joined = n[query]->rank() == 3;
  n.ignore({"q_num_heads", "kv_num_heads"});
  const auto heads = [&](Input input, std::string_view count) {
    return is_joined ? split_heads(n, n[input], head_count(n, count)) : n[input];
  };
  const auto present = [&](Input input, Input past) {
    return n.has(past) ? n.concat({n[past], heads(input, "kv_num_heads")}, 2) : heads(input, "kv_num_heads");
  };
  Value* queries = heads(query, "q_num_heads");
  Value* keys = present(key, past_key);
  Value* values = present(value, past_value);
  Attention attention(n, queries, keys, values, n.find<float>("scale"));

  Value* first_query = n.scalar(DType::i64, n.has(past_key) ? n[past_key]->dim(2) : Dim(0));
  if (n.has(key_count)) {
    first_query = n.sub(n[key_count], n.scalar(DType::i64, queries->dim(2)));
    attention.allow_only(attention.keys_before(n[key_count]));
  }
  if (n.has(mask)) add_mask(n, attention, n[mask]);
  const Index before = n.integer("left_window_size", -1);
  const Index after = n.integer("right_window_size", -1);
  require(before >= -1 && after >= -1, "the window ({}, {}) is not valid", before, after);
  attention.allow_window(first_query, before, n.flag("is_causal") ? 0 : after);

  Values stages{attention.scores};
  attention.soft_cap(n.real("softcap", 0));
  stages.push_back(attention.scores);
  attention.apply_bias();
  stages.push_back(attention.scores);
  attention.scores = with_softmax_precision(n, attention.scores);
  attention.softmax();
  stages.push_back(attention.without_blind_rows(attention.scores));
  const Index shown = n.integer("qk_matmul_output_mode", product);
  require(shown >= product && shown <= weights, "qk_matmul_output_mode cannot be {}", shown);

  const bool may_be_blind = n.has(mask) || n.has(key_count) || before >= 0;
  Value* y = may_be_blind ? attention.without_blind_rows(attention.result()) : attention.result();
  return {is_joined ? join_heads(n, y) : y, keys, values, n.cast(stages[shown], y->dtype())};
}

Value* flex_attention(Call& n) {
  Attention attention(n, n[0], n[1], n[2], n.find<float>("scale"));
  const DType dtype = n.dtype("softmax_precision", attention.scores->dtype());
  const auto modify = [&](std::string_view attribute) {
    if (!n.find<std::shared_ptr<const GraphProto>>(attribute)) return;
    const Values modified = n.run(attribute, attention.scores).tensors();
    Shape shape = attention.scores->shape();
    require(modified.size() == 1 && unify(shape, modified[0]->shape()), "{} must give one tensor like {}", attribute,
            attention.scores->type);
    attention.scores = modified[0];
  };
  attention.scores = n.cast(attention.scores, dtype);
  modify("score_mod");
  attention.softmax();
  modify("prob_mod");
  return attention.result();
}

}  // namespace

void add_attention(Table& table) {
  table["Attention"] = attention;
  table["ai.onnx.preview.FlexAttention"] = flex_attention;
}

}  // namespace legato::onnx
