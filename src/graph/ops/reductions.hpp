// Operators that combine the elements along some axes.
#pragma once

#include "graph/ops/facts.hpp"

namespace legato::op {

/// An operator that works along the adjacent axes from `first` up to `last`, and keeps the rank.
struct AlongAxes {
  int first = 0, last = 0;

  bool covers(int axis) const { return axis >= first && axis < last; }
  Reach reach(Types, std::size_t, int axis) const { return covers(axis) ? Reach{} : Reach{Reach::point, axis}; }
  void add_stream_axis(const Dim&) {
    ++first;
    ++last;
  }

 protected:
  Type same_type(const Type& x) const;
  Type reduced_type(const Type& x) const;
};

struct Reduce : AlongAxes {
  static constexpr std::string_view name = "reduce";
  enum Kind : std::uint8_t { sum, product, min, max };
  Kind kind = sum;

  Type infer(Types inputs) const { return reduced_type(inputs[0]); }
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(first, last, kind); }
};

/// The position of the largest or smallest element.
struct ArgReduce : AlongAxes {
  static constexpr std::string_view name = "arg_reduce";
  bool largest = true;
  bool last_of_ties = false;

  Type infer(Types inputs) const { return {DType::i64, reduced_type(inputs[0]).shape}; }
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(first, last, largest, last_of_ties); }
};

struct CumSum : AlongAxes {
  static constexpr std::string_view name = "cum_sum";
  enum Kind : std::uint8_t { sum, product, log_sum_exp };
  Kind kind = sum;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(first, last, kind); }
};

struct Softmax : AlongAxes {
  static constexpr std::string_view name = "softmax";
  bool log = false;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(first, last, log); }
};

/// x / sqrt(mean(x * x) + epsilon), after taking away the mean if `centered`.
struct Normalize : AlongAxes {
  static constexpr std::string_view name = "normalize";
  float epsilon = 0;
  bool centered = true;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(first, last, epsilon, centered); }
};

}  // namespace legato::op
