#include "graph/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#include "graph/allocation.hpp"
#include "graph/transpose.hpp"

namespace legato {

Index element_count(std::span<const Index> extents) {
  constexpr Index kMaxElements = Index{1} << 36;
  Index count = 1;
  bool empty = false;
  for (const Index extent : extents) {
    require(extent >= 0, "the shape {} has a negative size", extents);
    empty = empty || extent == 0;
    require(!__builtin_mul_overflow(count, std::max<Index>(extent, 1), &count) && count <= kMaxElements,
            "the shape {} has more than 2^36 elements", extents);
  }
  return empty ? 0 : count;
}

Extents dense_strides(std::span<const Index> extents) {
  Extents strides(extents.size(), 1);
  for (auto axis = std::ssize(extents) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * extents[axis];
  return strides;
}

Extents broadcast_strides(const Extents& shape) {
  Extents strides = dense_strides(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) strides[axis] = 0;
  return strides;
}

namespace {

template <Index kSize>
void copy_line(Index count, const std::byte* from, Index from_stride, std::byte* to, Index to_stride) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * kSize);
    return;
  }
#pragma GCC unroll 4
  for (Index i = 0; i < count; ++i) std::memcpy(to + i * to_stride * kSize, from + i * from_stride * kSize, kSize);
}

}  // namespace

void copy_elements(DType dtype, std::span<const Index> extents, const std::byte* from,
                   std::span<const Index> from_strides, std::byte* to, std::span<const Index> to_strides) {
  if (element_count(extents) == 0) return;
  const auto size = static_cast<Index>(size_of(dtype));
  while (!extents.empty() && extents.back() == 1) extents = extents.first(extents.size() - 1);
  if (extents.empty()) {
    std::memcpy(to, from, size);
    return;
  }
  constexpr std::array kBySize{copy_line<1>, copy_line<2>, copy_line<4>, copy_line<8>};
  const auto copy = kBySize.at(std::countr_zero(size_of(dtype)));
  // A transposition reads a few lines at a time, in the source's order, and writes whole cache lines.
  constexpr Index kLines = 16;
  constexpr Index kFewest = 256;
  const std::size_t last = extents.size() - 1;
  std::array<std::size_t, 2 * kMaxRank> order{};
  std::iota(order.begin(), order.end(), 0);
  const bool transposes =
      from_strides[last] > 1 && last > 0 && last < order.size() && element_count(extents) >= kFewest;
  const auto distance = [&](std::size_t axis) { return extents[axis] == 1 ? INT64_MAX : from_strides[axis]; };
  if (transposes) std::ranges::sort(order.begin(), order.begin() + last, std::greater(), distance);
  const std::size_t rows = transposes ? order[last - 1] : last;
  const bool takes_blocks =
      transposes && size == 4 && from_strides[rows] == 1 && to_strides[last] == 1 && extents[rows] >= 4;
  for (Index first = 0, count = 0; first < extents[last]; first += count) {
    count = transposes ? std::min(kLines, extents[last] - first) : extents[last];
    const auto copy_from = [&](const auto& self, std::size_t depth, const std::byte* source,
                               std::byte* target) -> void {
      if (depth == last) return copy(count, source, from_strides[last], target, to_strides[last]);
      if (takes_blocks && depth + 1 == last && count >= 4)
        return transpose_words(source, from_strides[last], target, to_strides[rows], extents[rows], count);
      const std::size_t axis = transposes ? order[depth] : depth;
      for (Index i = 0; i < extents[axis]; ++i)
        self(self, depth + 1, source + i * from_strides[axis] * size, target + i * to_strides[axis] * size);
    };
    copy_from(copy_from, 0, from + first * from_strides[last] * size, to + first * to_strides[last] * size);
  }
}

Tensor strided_copy(const Tensor& source, const Extents& shape, const Extents& strides, Index offset) {
  Tensor result = uninitialised(source.dtype(), shape);
  if (result.size() == 0) return result;
  copy_elements(source.dtype(), shape, source.data() + offset * static_cast<Index>(size_of(source.dtype())), strides,
                result.data(), dense_strides(shape));
  return result;
}

std::optional<Tensor> as_exact_halves(const Tensor& tensor) {
  const std::span<const float> values = tensor.as<float>();
  const auto may_fit = [](float value) {
    return (std::bit_cast<std::uint32_t>(value) & 0x1FFF) == 0 && std::abs(value) < 0x1p16F;
  };
  if (!std::ranges::all_of(values, may_fit)) return {};
  Tensor halves = tensor.cast(DType::f16);
  const Tensor back = halves.cast(DType::f32);
  return std::ranges::equal(back.as<float>(), values) ? std::optional(halves) : std::nullopt;
}

std::optional<Tensor> rounded_to_halves(const Tensor& weights) {
  Tensor halves = weights.cast(DType::f16);
  const Tensor back = halves.cast(DType::f32);
  double size = 0;
  double error = 0;
  for (const float* own = back.as<float>().data(); const double weight : weights.as<float>()) {
    const double lost = *own++ - weight;
    size += weight * weight;
    error += lost * lost;
  }
  return error <= size * 0x1p-22 ? std::optional(halves) : std::nullopt;
}

Tensor broadcast_to(const Tensor& source, const Extents& shape) {
  return source.shape() == shape ? source : strided_copy(source, shape, broadcast_strides(source.shape()));
}

}  // namespace legato
