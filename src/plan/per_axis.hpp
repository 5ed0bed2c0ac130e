#pragma once

#include "graph/type.hpp"

namespace legato {

/// One number for each axis, held in place. Binding makes thousands of these, and spent half its
/// time in the allocator when they were vectors.
class PerAxis {
 public:
  /// Room for a model's axes, the stream's, and those that rewrites split off.
  static constexpr std::size_t kCapacity = kMaxRank + 7;

  PerAxis() = default;
  explicit PerAxis(std::size_t count, Index value = 0) { resize(count, value); }
  PerAxis(std::initializer_list<Index> values) { append(values); }
  PerAxis(const Extents& values) { append(values); }  // NOLINT(google-explicit-constructor): the same list
  PerAxis(const PerAxis& other) { append(other); }
  PerAxis& operator=(const PerAxis& other) {
    if (this != &other) size_ = std::ranges::copy(other, begin()).out - begin();
    return *this;
  }
  ~PerAxis() = default;

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Index* begin() { return values_.data(); }
  Index* end() { return begin() + size_; }
  const Index* begin() const { return values_.data(); }
  const Index* end() const { return begin() + size_; }
  Index& operator[](std::size_t axis) { return values_[axis]; }
  Index operator[](std::size_t axis) const { return values_[axis]; }
  Index& back() { return values_[size_ - 1]; }
  Index back() const { return values_[size_ - 1]; }
  Extents vector() const { return {begin(), end()}; }

  void push_back(Index value) {
    require(size_ < kCapacity, "a value has more than {} axes", kCapacity);
    values_[size_++] = value;
  }
  PerAxis& append(std::span<const Index> values) {
    for (const Index value : values) push_back(value);
    return *this;
  }
  void resize(std::size_t count, Index value = 0) {
    while (size_ < count) push_back(value);
    size_ = count;
  }

  friend bool operator==(const PerAxis& a, const PerAxis& b) { return std::ranges::equal(a, b, std::equal_to()); }

 private:
  std::size_t size_ = 0;
  std::array<Index, kCapacity> values_;
};

inline PerAxis permuted(const PerAxis& values, const Axes& order) {
  PerAxis result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

inline PerAxis part(const PerAxis& values, std::size_t first, std::size_t last) {
  return PerAxis().append({values.begin() + first, last - first});
}

}  // namespace legato
