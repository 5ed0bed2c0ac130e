// Layers that carry a state of fixed size from one call to the next.
#include "import/onnx/control.hpp"
#include "import/onnx/heads.hpp"

namespace legato::onnx {
namespace {

Value* tensor_scatter(Call& n) {
  const int axis = n.axis(-2, n[0]->rank());
  require(axis > 0 && n[1]->rank() == n[0]->rank(), "cannot write {} along axis {} of {}", n[1]->type, axis,
          n[0]->type);
  Value* positions = n.along(n.iota(n[1]->dim(axis)), axis, axis + 2);
  if (n.has(2)) positions = n.add(positions, n.along(n[2], 0, axis + 2));
  if (n.choice("mode", {"linear", "circular"}) == 1)
    positions = n.binary(op::Binary::remainder, positions, n.scalar(DType::i64, n[0]->dim(axis)));
  Value* indices = n.broadcast(positions, joined(part(n[1]->shape(), 0, axis + 1), {1}));
  return n.make(op::ScatterND{.batch = axis}, {n[0], indices, n[1]});
}

Values causal_conv(Call& n) {
  require(n[0]->rank() == 3 && n[1]->rank() == 3, "cannot convolve {} with {}", n[0]->type, n[1]->type);
  const Dim length = n[0]->dim(2);
  const op::Window window{.size = n.fixed(n[1]->dim(2)), .dilation = n.integer("dilation", 1), .count = length};
  require(window.size > 0 && window.dilation > 0 && window.dilation <= kMaxOpenAxis / window.size,
          "{} taps with a dilation of {} are not valid", window.size, window.dilation);
  const Dim kept = window.span() - 1;
  Value* x = n.pad(n[0], 2, kept, 0);
  if (n.has(3)) {
    require(n[3]->rank() == 3 && n.may_hold(is_equal(n[3]->dim(2), kept)), "the state {} does not hold {} samples",
            n[3]->type, kept);
    x = n.concat({n[3], n[0]}, 2);
  }
  Value* y = n.make(op::Conv{{{window}}, n.fixed(n[1]->dim(0))}, {n.widened(x), n.widened(n[1])});
  if (n.has(2)) y = n.add(y, n.along(n.widened(n[2]), 1, 3));
  if (n.choice("activation", {"none", "silu", "swish"}) > 0) y = n.apply("Swish", {y});
  return {n.cast(y, x->dtype()), n.slice(x, 2, length, kept)};
}

Values linear_attention(Call& n) {
  enum Input : std::uint8_t { query, key, value, past_state, decay, rate };
  enum Rule : std::uint8_t { gated_delta, gated, delta, linear };
  const std::size_t rule = n.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule == gated_delta || rule == gated;
  const bool corrects = rule == gated_delta || rule == delta;
  require(n.has(decay) == decays && n.has(rate) == corrects, "the update rule takes {} decay and {} beta",
          decays ? "a" : "no", corrects ? "a" : "no");
  n.ignore({"chunk_size"});
  const Index query_heads = head_count(n, "q_num_heads");
  const Index key_heads = head_count(n, "kv_num_heads");
  const Index heads = n.integer("v_num_heads", 0) == 0 ? key_heads : head_count(n, "v_num_heads");
  require(query_heads % key_heads == 0 && heads % key_heads == 0 && (heads == key_heads || query_heads == key_heads),
          "{} query, {} key and {} value heads do not fit together", query_heads, key_heads, heads);

  // Each token brings rows for each head's state, as [length, batch, heads, rows, size].
  const auto tokens = [&](Input input, const Dim& count, Index copies = 1, Index rows = 1) {
    Value* x = n.repeat(split_heads(n, n.widened(n[input]), count), 1, 1, copies);
    return n.reshape(n.move_axis(x, 2, 0),
                     {n[query]->dim(1), n[query]->dim(0), floor_div(x->dim(1), rows), rows, x->dim(3)});
  };
  Value* queries = tokens(query, query_heads, heads / key_heads, query_heads / key_heads);
  Values sequences{scaled_queries(n, queries, nonzero_scale(n)), tokens(key, key_heads, heads / key_heads),
                   tokens(value, heads)};
  if (decays) sequences.push_back(n.move_axis(n.unary(op::Unary::exp, tokens(decay, heads)), 3, 4));
  if (corrects) sequences.push_back(tokens(rate, n[rate]->rank() == 3 ? n[rate]->dim(2) : 1));

  const Type type{queries->dtype(), {queries->dim(1), heads, queries->dim(4), sequences[value]->dim(4)}};
  Shape shape = type.shape;
  require(!n.has(past_state) || unify(shape, n[past_state]->shape()), "the past state is not of shape {}", type.shape);
  Value* initial = n.has(past_state) ? n.reshape(n.widened(n[past_state]), type.shape) : n.filled(type, 0);
  const auto step = [&](Builder& b, Subgraph*, const Values& arguments) {
    const Values token = part(arguments, 1, arguments.size());
    Value* state = decays ? b.mul(arguments[0], token[value + 1]) : arguments[0];
    Value* update = corrects ? b.mul(b.sub(token[value], b.matmul(token[key], state)), token.back()) : token[value];
    state = b.reshape(b.add(state, b.mul(b.move_axis(token[key], 2, 3), update)), type.shape);
    Values results{state, b.matmul(token[query], state)};
    if (n.wants_output(2)) results.push_back(state);
    return results;
  };
  Values results = scan_over(n, {initial}, sequences, step);

  const DType state_dtype = n[n.has(past_state) ? past_state : query]->dtype();
  const Shape output_shape{queries->dim(1), queries->dim(0), heads * queries->dim(3) * type.shape[3]};
  Values outputs{n.cast(n.reshape(n.move_axis(results[1], 0, 1), output_shape), n[query]->dtype()),
                 n.cast(results[0], state_dtype)};
  if (n.wants_output(2)) outputs.push_back(n.cast(n.move_axis(results[2], 0, 1), state_dtype));
  return outputs;
}

}  // namespace

void add_caches(Table& table) {
  table["TensorScatter"] = tensor_scatter;
  table["CausalConvWithState"] = causal_conv;
  table["LinearAttention"] = linear_attention;
}

}  // namespace legato::onnx
