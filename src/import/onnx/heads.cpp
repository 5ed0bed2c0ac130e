#include "import/onnx/heads.hpp"

namespace legato::onnx {

Value* split_heads(Builder& b, Value* x, const Dim& heads) {
  require(x->rank() == 3, "{} is not [batch, length, features]", x->type);
  const Dim size = floor_div(x->dim(2), heads);
  require(may_equal(heads * size, x->dim(2)), "{} does not divide into {} heads", x->type, heads);
  return b.move_axis(b.reshape(x, {x->dim(0), x->dim(1), heads, size}), 2, 1);
}

Value* join_heads(Builder& b, Value* x) {
  return b.reshape(b.move_axis(x, 1, 2), {x->dim(0), x->dim(2), x->dim(1) * x->dim(3)});
}

Index head_count(Call& n, std::string_view attribute) {
  const auto count = n.get<Index>(attribute);
  require(count > 0 && count <= kMaxOpenAxis, "{} cannot be {}", attribute, count);
  return count;
}

Value* scaled_queries(Builder& b, Value* queries, std::optional<float> scale) {
  if (scale) return b.mul(queries, *scale);
  return b.mul(queries, b.div(1.0, b.unary(op::Unary::sqrt, b.scalar(queries->dtype(), queries->dim(-1)))));
}

std::optional<float> nonzero_scale(Call& n) {
  const float scale = n.real("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

Attention::Attention(Builder& builder, Value* queries, Value* keys, Value* values, std::optional<float> scale)
    : b_(builder), queries_(queries), keys_(keys), values_(values) {
  const auto are_heads = [](const Value* x) { return x->rank() == 4 && is_float(x->dtype()); };
  Shape shape = keys->shape();
  require(are_heads(queries) && are_heads(keys) && are_heads(values) && unify(shape, values->shape(), 3) &&
              may_equal(queries->dim(0), keys->dim(0)) && may_equal(queries->dim(3), keys->dim(3)) &&
              may_equal(floor_div(queries->dim(1), keys->dim(1)) * keys->dim(1), queries->dim(1)),
          "the queries {}, keys {} and values {} do not fit together", queries->type, keys->type, values->type);
  Value* rows = grouped(scaled_queries(b_, b_.widened(queries), scale));
  scores = ungrouped(b_.matmul(rows, b_.move_axis(b_.widened(keys), 2, 3)), keys->dim(2));
}

/// The heads that share keys become more rows of one product, so that a cache is read where it lies.
Value* Attention::grouped(Value* x) const {
  const Dim sharing = floor_div(queries_->dim(1), keys_->dim(1));
  return b_.reshape(x, {queries_->dim(0), keys_->dim(1), sharing * queries_->dim(2), x->dim(3)});
}

Value* Attention::ungrouped(Value* x, const Dim& columns) const {
  return b_.reshape(x, joined(part(queries_->shape(), 0, 3), {columns}));
}

// Positions are reals, which devices compare quickly; f32 counts exactly to 16 million.
Value* Attention::per_batch_entry(Value* positions) const { return b_.along(b_.cast(positions, DType::f32), 0, 4); }

Value* Attention::key_positions() const { return b_.cast(b_.iota(keys_->dim(2)), DType::f32); }

Value* Attention::keys_before(Value* end) const { return b_.less(key_positions(), per_batch_entry(end)); }

void Attention::soft_cap(float limit) {
  if (limit > 0) scores = b_.mul(b_.unary(op::Unary::tanh, b_.div(scores, limit)), limit);
}

void Attention::add_bias(Value* bias) {
  bias = b_.with_rank(b_.cast(bias, scores->dtype()), 4);
  bias_ = bias_ ? b_.add(bias_, bias) : bias;
}

void Attention::add_short_bias(Value* bias) {
  Type rest = b_.with_rank(bias, 4)->type;
  rest.shape[3] = keys_->dim(2) - rest.shape[3];
  require(rest.shape[3].highest() >= 0, "the mask {} is longer than the {} keys", bias->type, keys_->dim(2));
  add_bias(b_.concat({b_.with_rank(bias, 4), b_.filled(rest, kNever)}, 3));
}

void Attention::allow_only(Value* condition, double penalty) {
  add_bias(b_.select(condition, b_.scalar(scores->dtype(), 0.0), penalty));
}

void Attention::allow_window(Value* first_query, Index before, Index after) {
  Value* positions =
      b_.add(per_batch_entry(first_query), b_.along(b_.cast(b_.iota(queries_->dim(2)), DType::f32), 2, 4));
  if (before >= 0)
    allow_only(b_.binary(op::Binary::less_equal, b_.sub(positions, static_cast<double>(before)), key_positions()));
  if (after >= 0)
    allow_only(b_.binary(op::Binary::less_equal, key_positions(), b_.add(positions, static_cast<double>(after))));
}

void Attention::apply_bias() {
  if (bias_) scores = ungrouped(b_.add(scores, bias_), keys_->dim(2));
}

void Attention::softmax(Value* sinks) {
  if (sinks) {
    Value* column = b_.along(b_.cast(sinks, scores->dtype()), 1, 4);
    scores = b_.concat({scores, b_.broadcast(column, joined(part(scores->shape(), 0, 3), {1}))}, 3);
  }
  scores = b_.slice(b_.make(op::Softmax{{3, 4}}, {scores}), 3, 0, keys_->dim(2));
}

Value* Attention::without_blind_rows(Value* x) const {
  return bias_ ? b_.select(b_.equal(b_.reduce(op::Reduce::max, bias_, {3}), kNever), 0.0, x) : x;
}

Value* Attention::result() const {
  Value* values = b_.widened(values_);
  Value* mixed = b_.matmul(grouped(b_.cast(scores, values->dtype())), values);
  return b_.cast(ungrouped(mixed, values->dim(3)), queries_->dtype());
}

}  // namespace legato::onnx
