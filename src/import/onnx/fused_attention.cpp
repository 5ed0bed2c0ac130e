// The attention operators that ONNX Runtime's optimiser and model builder write.
#include "import/onnx/heads.hpp"
#include "import/onnx/rotary.hpp"

namespace legato::onnx {
namespace {

void refuse_inputs(const Call& n, std::initializer_list<std::size_t> inputs, std::string_view meaning) {
  for (const std::size_t input : inputs) require(!n.has(input), "input {} ({}) is not supported", input, meaning);
}

/// Cuts the last axis into the queries', keys' and values' parts.
Values three_parts(Builder& b, Value* x, const Dim& query_width, const Dim& key_width) {
  const Dim rest = query_width + key_width;
  require(x->rank() > 0 && (x->dim(-1) - rest).highest() > 0, "{} has no room for queries, keys and values", x->type);
  return {b.slice(x, -1, 0, query_width), b.slice(x, -1, query_width, key_width),
          b.slice(x, -1, rest, x->dim(-1) - rest)};
}

/// The mask is a flag for each key, or each entry's end, or all the ends followed by all the starts.
void mask_padding(Call& n, Attention& attention, Value* mask) {
  const double penalty = n.real("mask_filter_value", -10000);
  require(mask->rank() >= 1 && mask->rank() <= 3, "a mask like {} is not supported", mask->type);
  if (mask->rank() > 1) {
    Value* is_real = n.insert_axis(n.less(0.0, n.cast(mask, DType::f32)), 1);
    attention.allow_only(mask->rank() == 2 ? n.insert_axis(is_real, 1) : is_real, penalty);
    return;
  }
  const Dim batch = attention.scores->dim(0);
  Value* is_real = attention.keys_before(n.slice(mask, 0, 0, batch));
  if (!n.may_hold(is_equal(mask->dim(0), batch))) {
    require(n.may_hold(is_equal(mask->dim(0), batch * 2)), "a mask like {} is not supported", mask->type);
    is_real = n.min(is_real, n.logical_not(attention.keys_before(n.slice(mask, 0, batch, batch))));
  }
  attention.allow_only(is_real, penalty);
}

/// What Attention and MultiHeadAttention do once they have their heads.
Value* attend(Call& n, Value* queries, Value* keys, Value* values, std::size_t mask, std::size_t bias) {
  Attention attention(n, queries, keys, values, nonzero_scale(n));
  n.ignore({"mask_filter_value"});
  if (n.has(mask)) mask_padding(n, attention, n[mask]);
  if (n.has(bias)) attention.add_bias(n[bias]);
  if (n.flag("unidirectional")) attention.allow_window(n.scalar(DType::i64, keys->dim(2) - queries->dim(2)), -1, 0);
  attention.apply_bias();
  attention.softmax();
  return join_heads(n, attention.result());
}

Values self_attention(Call& n) {
  enum Input : std::uint8_t { x, weights, bias, mask, past, attention_bias, past_length };
  refuse_inputs(n, {past_length}, "the length of a shared buffer");
  require(!n.flag("past_present_share_buffer") && !n.flag("do_rotary"),
          "shared buffers and rotary embedding are not supported");
  require(n[weights]->rank() == 2, "the weights {} are not a matrix", n[weights]->type);
  Shape widths(3, floor_div(n[weights]->dim(1), 3));
  if (const auto given = n.find<Extents>("qkv_hidden_sizes")) widths.assign(given->begin(), given->end());
  const auto is_width = [](const Dim& width) { return width.highest() > 0 && width.lowest() <= kMaxOpenAxis; };
  require(widths.size() == 3 && std::ranges::all_of(widths, is_width) &&
              may_equal(widths[0] + widths[1] + widths[2], n[weights]->dim(1)),
          "the sizes {} do not fit the weights {}", widths, n[weights]->type);

  Value* projected = n.matmul(n[x], n[weights]);
  Values heads = three_parts(n, n.has(bias) ? n.add(projected, n[bias]) : projected, widths[0], widths[1]);
  for (Value*& each : heads) each = split_heads(n, each, head_count(n, "num_heads"));
  if (!n.has(past) && !n.wants_output(1)) return {attend(n, heads[0], heads[1], heads[2], mask, attention_bias)};

  Value* present = n.stack({heads[1], heads[2]}, 0);
  if (n.has(past)) present = n.concat({n[past], present}, 3);
  return {attend(n, heads[0], n.pick(present, 0, 0), n.pick(present, 0, 1), mask, attention_bias), present};
}

Values multi_head_attention(Call& n) {
  enum Input : std::uint8_t { query, key, value, bias, mask, attention_bias, past_key, past_value, past_length, beams };
  refuse_inputs(n, {past_length, beams}, "of a shared buffer");
  require(n.has(key) && n.has(value) && n[query]->rank() == 3 && n[key]->rank() >= 3,
          "packed queries, keys and values are not supported");
  require(n.has(past_key) == n.has(past_value), "past keys and past values must be given together");
  const Values biases = n.has(bias) ? three_parts(n, n[bias], n[query]->dim(2), n[query]->dim(2)) : Values();
  const auto heads = [&](Input input) {
    if (n[input]->rank() == 4) return n[input];  // From an earlier call's cross attention, which added the bias.
    return split_heads(n, n.has(bias) ? n.add(n[input], biases[input]) : n[input], head_count(n, "num_heads"));
  };
  const auto present = [&](Input input, Input past) {
    return n.has(past) ? n.concat({n[past], heads(input)}, 2) : heads(input);
  };
  // ONNX Runtime's own devices disagree on where the diagonal then lies.
  require(!n.flag("unidirectional") || n.may_hold(is_equal(n[query]->dim(1), n[key]->dim(-2))),
          "unidirectional attention needs as many new keys as queries");
  Value* keys = present(key, past_key);
  Value* values = present(value, past_value);
  return {attend(n, heads(query), keys, values, mask, attention_bias), keys, values};
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Call& call) : n(call) {}

  Values build() {
    require_supported();
    Values heads = new_heads();
    const Dim length = heads[query]->dim(2);
    const Dim total = n.size_of(total_length);
    const Dim past = n.has(past_key) ? n[past_key]->dim(2) : Dim(0);
    Value* key_counts = n.add(n.cast(n.reshape(n[last_positions], {heads[query]->dim(0)}), DType::i64), 1.0);
    Value* starts = n.max(n.sub(key_counts, n.scalar(DType::i64, length)), 0.0);

    // Entries of a batch may differ in length, and a cache may be a buffer with room to spare. Otherwise it just grows.
    const bool appends = !n.has(past_key) || (n.surely_holds(is_equal(heads[query]->dim(0), 1)) &&
                                              n.surely_holds(is_equal(total, past + length)));
    if (appends) starts = checked_to_be(starts, past);
    if (n.flag("do_rotary")) rotate(heads, starts, total);
    const auto present = [&](Input input, Input cache) {
      if (!n.has(cache)) return heads[input];
      if (appends) return n.concat({n[cache], heads[input]}, 2);
      return n.apply("TensorScatter", {n.pad(n[cache], 2, 0, max(total - past, 0)), heads[input], starts});
    };
    Value* keys = present(key, past_key);
    Value* values = present(value, past_value);

    Attention attention(n, heads[query], keys, values, nonzero_scale(n));
    attention.soft_cap(n.real("softcap", 0));
    const Index window = n.integer("local_window_size", -1);
    require(window == -1 || window > 0, "local_window_size cannot be {}", window);
    // The penalty is finite so that a prompt's padding, whose window may hold no real key, does not become NaN.
    attention.allow_only(attention.keys_before(key_counts), std::numeric_limits<float>::lowest());
    attention.allow_window(starts, window > 0 ? window - 1 : -1, 0);
    if (n.has(attention_bias)) attention.add_short_bias(n[attention_bias]);
    attention.apply_bias();
    Value* zero_sink = n.integer("smooth_softmax", 0) == 1 ? n.scalar(DType::f32, 0.0) : nullptr;
    attention.softmax(n.has(sinks) ? n[sinks] : zero_sink);
    return {join_heads(n, attention.result()), keys, values};
  }

 private:
  // clang-format off
  enum Input : std::uint8_t {
    query, key, value, past_key, past_value, last_positions, total_length, cosines, sines, positions,
    attention_bias, sinks, key_scale, value_scale, query_norm, key_norm, query_lengths,
  };
  // clang-format on

  void require_supported() const {
    refuse_inputs(n, {key_scale, value_scale}, "the scale of a quantized cache");
    refuse_inputs(n, {query_norm, key_norm}, "the weights of a normalisation");
    refuse_inputs(n, {query_lengths}, "the lengths of padded chunks");
    n.choice("k_quant_type", {"NONE"});
    n.choice("v_quant_type", {"NONE"});
    n.ignore({"qk_norm_epsilon", "rotary_interleaved"});
    require(n.flag("causal", true) && !n.flag("sliding_window_cache") && !n.flag("qk_output"),
            "only causal attention with a whole cache, and no output of scores, is supported");
    require(n.has(past_key) == n.has(past_value), "past keys and past values must be given together");
    require(!n.has(past_key) || n[past_key]->rank() == 4, "the past keys are not [batch, heads, length, size]");
  }

  Values new_heads() const {
    const Index query_heads = head_count(n, "num_heads");
    const Index key_heads = head_count(n, "kv_num_heads");
    if (n.has(key)) {
      Value* queries = split_heads(n, n[query], query_heads);
      Value* keys = split_heads(n, n[key], key_heads);
      require(n.may_hold(is_equal(queries->dim(2), keys->dim(2))), "it needs as many new keys as queries");
      return {queries, keys, split_heads(n, n[value], key_heads)};
    }
    Value* all = split_heads(n, n[query], query_heads + 2 * key_heads);
    return {n.slice(all, 1, 0, query_heads), n.slice(all, 1, query_heads, key_heads),
            n.slice(all, 1, query_heads + key_heads, key_heads)};
  }

  /// Only a run can tell whether padding has left a gap in the cache. A look-up that misses then stops it.
  Value* checked_to_be(Value* starts, const Dim& past) const {
    const std::string name = std::exchange(n.name, n.name + ", whose seqlens_k must count all the past keys");
    Value* differs = n.logical_not(n.equal(starts, n.scalar(DType::i64, past)));
    Value* checked = n.gather(n.sizes({past}), n.cast(differs, DType::i64), 0);
    n.name = name;
    return checked;
  }

  void rotate(Values& heads, Value* starts, const Dim& total) const {
    const Dim length = heads[query]->dim(2);
    Value* places = positions_from(n, starts, length);
    if (n.has(positions)) {
      // A prompt counts on from the first position, whatever the others say.
      Value* counted = positions_from(n, n.pick(n.pick(n[positions], 0, 0), 0, 0), length);
      places = n.select(n.scalar(DType::boolean, is_equal(total, length)), counted, n[positions]);
    }
    const Rotation rotation = Rotation{n[cosines], n[sines], n.flag("rotary_interleaved")}.at(n, places);
    for (const Input input : {query, key}) heads[input] = rotation.apply(n, heads[input]);
  }

  Call& n;
};

}  // namespace

void add_fused_attention(Table& table) {
  table["com.microsoft.Attention"] = self_attention;
  table["com.microsoft.MultiHeadAttention"] = multi_head_attention;
  table["com.microsoft.GroupQueryAttention"] = [](Call& n) { return GroupQueryAttention(n).build(); };
}

}  // namespace legato::onnx
