// Operators that sort. NaN counts as the largest number.
#pragma once

#include "graph/ops/facts.hpp"

namespace legato::op {

/// The positions of the `count` largest or smallest elements along an axis, best first. Equal
/// elements keep their order.
struct TopK {
  static constexpr std::string_view name = "top_k";
  int axis = 0;
  Dim count;
  bool largest = true;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  Reach reach(Types, std::size_t, int along) const { return along == axis ? Reach{} : Reach{Reach::point, along}; }
  void dims(auto&& visit) { visit(count); }
  void add_stream_axis(const Dim&) { ++axis; }
  auto fields() { return std::tie(axis, count, largest); }
};

/// For each row of [..., N, M], how many distinct rows come before it in dictionary order: [..., N].
struct DenseRank {
  static constexpr std::string_view name = "dense_rank";

  static Type infer(Types inputs);
  static Tensor evaluate(Tensors inputs, const Extents& shape);
  static auto fields() { return std::tie(); }
};

}  // namespace legato::op
