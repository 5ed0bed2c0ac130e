// Walking and moving the elements of dense tensors, for reference evaluation.
#pragma once

#include <optional>

#include "graph/type.hpp"

namespace legato {

/// The product of the extents. Throws if one is negative or the product passes the size limit.
Index element_count(std::span<const Index> extents);

/// Row-major strides, in elements.
Extents dense_strides(std::span<const Index> extents);

/// Calls `visit(index)` for every index below `extents`, in row-major order.
template <class Visit>
void for_each_index(std::span<const Index> extents, Visit&& visit) {
  Extents index(extents.size());
  for (Index left = element_count(extents); left > 0; --left) {
    visit(std::as_const(index));
    for (auto axis = std::ssize(index) - 1; axis >= 0 && ++index[axis] == extents[axis]; --axis) index[axis] = 0;
  }
}

inline Index dot(std::span<const Index> index, std::span<const Index> strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), Index{0});
}

/// Copies a box of elements between two strided layouts, without allocating.
void copy_elements(DType dtype, std::span<const Index> extents, const std::byte* from,
                   std::span<const Index> from_strides, std::byte* to, std::span<const Index> to_strides);

/// The elements of `source` at `offset + dot(index, strides)`, for each index below `shape`.
Tensor strided_copy(const Tensor& source, const Extents& shape, const Extents& strides, Index offset = 0);

/// Dense strides with 0 for each axis of length 1, which read a tensor as if it were broadcast.
Extents broadcast_strides(const Extents& shape);

Tensor broadcast_to(const Tensor& source, const Extents& shape);

/// An f32 tensor as f16, if its elements are finite and that loses nothing.
std::optional<Tensor> as_exact_halves(const Tensor& tensor);
/// Likewise, unless one would overflow, or so many are tiny that the whole loses more than rounding does.
std::optional<Tensor> rounded_to_halves(const Tensor& weights);

/// A tensor seen as [outer, length, inner] around some of its axes.
struct Lines {
  Index outer, length, inner;

  Lines(std::span<const Index> shape, int first, int last)
      : outer(element_count(shape.first(first))),
        length(element_count(shape.subspan(first, last - first))),
        inner(element_count(shape.subspan(last))) {}

  /// Calls `visit(first, line)` with each line's number and first element. Its stride is `inner`.
  template <class Visit>
  void each(Visit&& visit) const {
    for (Index o = 0; o < outer; ++o)
      for (Index i = 0; i < inner; ++i) visit(o * length * inner + i, o * inner + i);
  }
};

/// Calls `compute(T{})` with the type that reference arithmetic on `dtype` is done in. Signed
/// integers are wide enough to be exact, and reals are rounded once, at the end.
template <class Compute>
Tensor in_wide_type(DType dtype, Compute&& compute) {
  if (is_float(dtype)) return compute(double{});
  return dtype == DType::u64 ? compute(std::uint64_t{}) : compute(std::int64_t{});
}

/// A tensor's elements as `T`, which keeps them alive.
template <class T>
class Elements {
 public:
  explicit Elements(const Tensor& tensor) : tensor_(tensor.cast(dtype_of<T>())), values_(tensor_.as<T>()) {}
  /// Zeros.
  explicit Elements(const Extents& shape) : Elements(Tensor(dtype_of<T>(), shape)) {}

  T& operator[](Index i) { return values_[i]; }
  const T& operator[](Index i) const { return values_[i]; }
  Index size() const { return std::ssize(values_); }
  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }
  const Tensor& tensor() const { return tensor_; }

 private:
  Tensor tensor_;
  std::span<T> values_;
};

}  // namespace legato
