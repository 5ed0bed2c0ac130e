// Where a value's elements are, without moving them.
#pragma once

#include <optional>

#include "graph/elements.hpp"
#include "plan/per_axis.hpp"

namespace legato {

/// Elements of one buffer at `offset + dot(index, strides)`.
struct View {
  int buffer = -1;
  Index offset = 0;
  PerAxis extents;
  PerAxis strides;

  /// A whole buffer, with the axes in `order` from the outermost in.
  static View dense(int buffer, const PerAxis& extents, const Axes& order);

  int rank() const { return static_cast<int>(extents.size()); }
  Index size() const { return element_count(extents); }
  /// Its distinct elements, which a broadcast does not add to.
  Index footprint() const;
  /// The lowest and highest offsets that it touches.
  std::pair<Index, Index> range() const;
  bool is_contiguous_along(int axis) const { return extents[axis] == 1 || strides[axis] == 1; }
  bool is_dense() const;
  /// The axes from the outermost in memory to the innermost. Those that have no place of their
  /// own, being broadcast or of length 1, come first.
  Axes order() const;

  View transposed(const Axes& order) const {
    return {buffer, offset, permuted(extents, order), permuted(strides, order)};
  }
  View sliced(int axis, Index start, Index count, Index step = 1) const;
  /// Stretches axes of length 1.
  View broadcast(const PerAxis& to) const;
  /// Empty if no strides give the new shape.
  std::optional<View> reshaped(const PerAxis& to) const;
  /// Splits axes and adds or drops ones of length 1, which always works.
  View refined(const PerAxis& to) const;

  /// Whether both show the same elements in the same places.
  bool same_as(const View& other) const;
};

/// A value pieced together from views. Slices, concatenations and padding only edit the list.
struct Mosaic {
  struct Piece {
    PerAxis origin;
    View view;
  };
  PerAxis extents;
  std::vector<Piece> pieces;  ///< They cover it exactly, and none is empty.

  Mosaic() = default;
  Mosaic(const View& whole);  // NOLINT(google-explicit-constructor): a view is a mosaic of one piece

  bool is_whole() const { return pieces.size() == 1; }
  /// The memory order of its largest piece, which a copy of it does best to keep.
  Axes order() const;

  Mosaic transposed(const Axes& order) const;
  Mosaic sliced(int axis, Index start, Index count, Index step = 1) const;
  Mosaic broadcast(const PerAxis& to) const;
  std::optional<Mosaic> reshaped(const PerAxis& to) const;
  /// The order nearest to its own in which a dense copy of it can be reshaped.
  Axes order_for_reshape(const PerAxis& to) const;
  void append(const Mosaic& next, int axis);
};

}  // namespace legato
