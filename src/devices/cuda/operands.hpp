// Views in the terms of kernels.
#pragma once

#include "devices/cuda/kernels/params.hpp"
#include "plan/encoder.hpp"

namespace legato::cuda {

/// Kernels count in 32 bits, and round a count up to whole blocks.
constexpr Index kMaxElements = INT32_MAX - kThreads * kPack;

inline int narrow_index(Index value) {
  require(std::abs(value) <= kMaxElements, "a step on a GPU takes at most {} elements, not {}", kMaxElements, value);
  return static_cast<int>(value);
}

inline Operand operand_of(const View& view, const Encoder& encoder) {
  const Buffer& buffer = encoder.buffer(view);
  narrow_index(view.range().second);
  return {buffer.address, narrow_index(view.offset), Divisor(narrow_index(buffer.lane)), buffer.dtype,
          static_cast<std::uint8_t>(size_of(buffer.dtype))};
}

inline Operand operand_of(const std::optional<View>& view, const Encoder& encoder) {
  return view ? operand_of(*view, encoder) : Operand();
}

/// `loops` start with the outermost.
template <int kOperands, class AnyLoop>
Walk<kOperands> walk_of(const std::vector<AnyLoop>& loops) {
  Walk<kOperands> walk;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop, ++walk.rank) {
    walk.counts.at(walk.rank) = Divisor(narrow_index(loop->count));
    for (std::size_t i = 0; i < loop->stride.size(); ++i)
      walk.strides.at(i).at(walk.rank) = narrow_index(loop->stride[i]);
  }
  return walk;
}

/// Whether f32 holds every value of the type.
constexpr bool fits_float(DType dtype) {
  return dtype != DType::f64 && dtype != DType::i32 && dtype != DType::u32 && dtype != DType::i64 &&
         dtype != DType::u64;
}

}  // namespace legato::cuda
