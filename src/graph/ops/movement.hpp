// Operators that put elements together from several places.
#pragma once

#include <optional>

#include "graph/ops/reductions.hpp"
#include "graph/ops/views.hpp"

namespace legato::op {

struct Concat {
  static constexpr std::string_view name = "concat";
  static constexpr std::size_t arity = kAnyArity;
  int axis = 0;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  Reach reach(Types, std::size_t, int along) const { return along == axis ? Reach{} : Reach{Reach::point, along}; }
  void add_stream_axis(const Dim&) { ++axis; }
  static bool moves(std::size_t) { return true; }
  auto fields() { return std::tie(axis); }
};

/// Lengthens one axis at both ends.
struct Pad {
  static constexpr std::string_view name = "pad";
  enum Mode : std::uint8_t { zeros, reflect, edge, wrap };
  int axis = 0;
  Dim before, after;
  Mode mode = zeros;

  /// The input position that shows at `position` of an axis of `length`, or -1 for a zero.
  Index source(Index position, Index length) const;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  Reach reach(Types, std::size_t, int along) const { return along == axis ? Reach{} : Reach{Reach::point, along}; }
  void dims(auto&& visit) {
    visit(before);
    visit(after);
  }
  void add_stream_axis(const Dim&) { ++axis; }
  auto fields() { return std::tie(axis, before, after, mode); }
};

/// Counts from the end where `index` is negative, and throws where it is outside the axis.
Index checked_position(Index index, Index length);

/// (data, indices): replaces `axis` by the indices' axes. The first `batch` axes of both correspond.
struct Gather : Rearranges {
  static constexpr std::string_view name = "gather";
  static constexpr std::size_t arity = 2;
  int axis, batch;

  explicit Gather(int along = 0, int batch_axes = 0) : axis(along), batch(batch_axes) {}
  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  void add_stream_axis(const Dim&) {
    ++axis;
    ++batch;
  }
  auto fields() { return std::tie(axis, batch); }
};

/// (data, indices, updates): the data, with the parts that each row of indices names replaced.
/// The first `batch` axes of all three correspond.
struct ScatterND {
  static constexpr std::string_view name = "scatter_nd";
  static constexpr std::size_t arity = 3;
  int batch = 0;
  std::optional<Reduce::Kind> reduction;  ///< Combines updates with what is there, instead of replacing it.

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  void add_stream_axis(const Dim&) { ++batch; }
  bool moves(std::size_t input) const { return input != 1 && !reduction; }
  auto fields() { return std::tie(batch, reduction); }
};

}  // namespace legato::op
