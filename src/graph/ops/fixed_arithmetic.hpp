// The arithmetic that exported images share, and the one step that they leave to their caller.
#pragma once

#include <algorithm>
#include <cmath>

#include "embedded/legato_arithmetic.h"

namespace legato {

/// NaN counts as a saturation, and becomes 0.
inline std::int64_t nearest_step(float steps, std::uint32_t& saturations) {
  saturations += std::isnan(steps) ? 1 : 0;
  return std::isnan(steps) ? 0 : std::lrint(std::clamp(steps, -0x1p30F, 0x1p30F));
}

}  // namespace legato
