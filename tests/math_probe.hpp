// The vector math of each target over plain arrays, for tests that are themselves built for no target.
#pragma once

#include <span>

namespace legato::cpu {

/// All the spans of one call have the same length.
struct MathProbe {
  using Unary = void (*)(std::span<float> result, std::span<const float> x);
  using Binary = void (*)(std::span<float> result, std::span<const float> x, std::span<const float> y);

  Unary exp, expm1, log, tanh, sigmoid, erf, erfc, gelu, softplus, sin, cos;
  Binary pow;
};

namespace N_AVX3 {
extern const MathProbe math_probe;
}
namespace N_AVX2 {
extern const MathProbe math_probe;
}
namespace N_SSE2 {
extern const MathProbe math_probe;
}
namespace N_NEON_WITHOUT_AES {
extern const MathProbe math_probe;
}

}  // namespace legato::cpu
