// A fixed-point program's states as reals.
#pragma once

#include <cmath>
#include <cstring>

#include "graph/error.hpp"

namespace legato {

/// The place holds so many int16, and has room for as many floats.
inline void widen_in_place(void* place, Index count, float scale) {
  auto* bytes = static_cast<std::byte*>(place);
  for (Index i = count - 1; i >= 0; --i) {
    std::int16_t steps = 0;
    std::memcpy(&steps, bytes + i * sizeof steps, sizeof steps);
    const float real = static_cast<float>(steps) / scale;
    std::memcpy(bytes + i * sizeof real, &real, sizeof real);
  }
}

/// Of f32. Throws if any would saturate.
inline Tensor to_steps(const Tensor& reals, float scale) {
  Tensor steps(DType::i16, reals.shape());
  auto next = steps.as<std::int16_t>().begin();
  for (const float real : reals.as<float>()) {
    const float nearest = std::nearbyint(real * scale);
    require(nearest >= INT16_MIN && nearest <= INT16_MAX, "{} would saturate, as the range is {} to {}", real,
            INT16_MIN / scale, INT16_MAX / scale);
    *next++ = static_cast<std::int16_t>(nearest);
  }
  return steps;
}

}  // namespace legato
