// What all the attention operators are made of. Heads are laid out as [batch, heads, length, size].
#pragma once

#include "import/onnx/call.hpp"

namespace legato::onnx {

/// From [batch, length, heads * size].
Value* split_heads(Builder& b, Value* x, const Dim& heads);
Value* join_heads(Builder& b, Value* x);
/// An attribute that counts heads.
Index head_count(Call& n, std::string_view attribute);

/// Multiplies queries by `scale`, or if that is absent by 1 / sqrt(size).
Value* scaled_queries(Builder& b, Value* queries, std::optional<float> scale);
/// The `scale` attribute of the operators for which 0 stands for the default.
std::optional<float> nonzero_scale(Call& n);

/// Scaled dot-product attention, a step at a time. Each step works on `scores`, which are
/// [batch, query heads, queries, keys] and never narrower than f32.
class Attention {
 public:
  static constexpr double kNever = -std::numeric_limits<double>::infinity();

  Value* scores = nullptr;

  /// Adjacent heads of the queries may share one of the keys and values.
  Attention(Builder& builder, Value* queries, Value* keys, Value* values, std::optional<float> scale);

  /// Whether a key's position is below `end`, which is a scalar or one for each batch entry.
  Value* keys_before(Value* end) const;

  /// Does nothing unless `limit` is positive.
  void soft_cap(float limit);

  /// These gather a bias, which is mostly far smaller than the scores, until `apply_bias` adds it.
  void add_bias(Value* bias);
  /// For a bias whose last axis may stop short; the keys past its end are left out.
  void add_short_bias(Value* bias);
  void allow_only(Value* condition, double penalty = kNever);
  /// Limits how far each query sees to either side of its position among the keys; a negative distance sets no
  /// limit. The first one's position is a scalar, or one for each batch entry.
  void allow_window(Value* first_query, Index before, Index after);
  void apply_bias();

  /// `sinks` holds one more score for each head, whose share goes to no value.
  void softmax(Value* sinks = nullptr);
  /// Zeros in place of the rows of `x` whose queries may see no key.
  Value* without_blind_rows(Value* x) const;
  /// The values, weighted by the scores, in the queries' element type.
  Value* result() const;

 private:
  Value* per_batch_entry(Value* positions) const;
  Value* key_positions() const;
  Value* grouped(Value* x) const;
  Value* ungrouped(Value* x, const Dim& columns) const;

  Builder& b_;
  Value *queries_, *keys_, *values_;
  Value* bias_ = nullptr;
};

}  // namespace legato::onnx
