#pragma once

#include <algorithm>
#include <numeric>
#include <tuple>

#include "graph/dim.hpp"

namespace legato {

/// The most axes that a model's tensors may have.
constexpr int kMaxRank = 12;

using Shape = std::vector<Dim>;
using Axes = std::vector<int>;

struct Type {
  DType dtype = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_static() const { return std::ranges::all_of(shape, &Dim::is_constant); }
  /// Throws unless the shape is static.
  Extents extents() const;
  bool operator==(const Type&) const = default;
  auto fields() { return std::tie(dtype, shape); }
};

Type type_of(const TensorView& tensor);
std::string to_string(const Type& type);

constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }

inline Dim product(std::span<const Dim> dims) {
  return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies());
}

/// Whether some values of the symbols could make the two equal.
inline bool may_equal(const Dim& a, const Dim& b) { return a == b || !(a - b).is_constant(); }

/// Makes `shape` agree with `other`, except along `skipped`. False if it cannot. What symbols leave
/// in doubt is checked again when they are bound.
bool unify(Shape& shape, const Shape& other, int skipped = -1);

/// The shape that two of equal rank broadcast to.
Shape broadcast(const Shape& a, const Shape& b);

void require_axis(const Type& type, int axis);

/// The numbers from `first` up to `last`, which is left out.
inline Axes axis_range(int first, int last) {
  Axes axes(std::max(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

/// `values[order[0]], values[order[1]], ...`
template <class T>
std::vector<T> permuted(const std::vector<T>& values, const Axes& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

/// The values at positions from `first` up to `last`.
template <class T>
std::vector<T> part(const std::vector<T>& values, std::size_t first, std::size_t last) {
  return {values.begin() + static_cast<Index>(first), values.begin() + static_cast<Index>(last)};
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class T>
std::vector<T> joined(std::initializer_list<std::type_identity_t<T>> first, const std::vector<T>& second) {
  return joined(std::vector<T>(first), second);
}

/// The permutation that undoes `order`.
Axes inverse(const Axes& order);

}  // namespace legato

template <>
struct fmt::formatter<legato::Type> : legato::FormatAsString<legato::Type> {};
