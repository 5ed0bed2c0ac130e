// Compiled once per target, like a kernel source.
#include "math_probe.hpp"

#include "devices/cpu/denormals.hpp"
#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

template <auto Function, class... Spans>
void apply(std::span<float> result, Spans... arguments) {
  const FlushDenormals as_during_a_run;
  for (size_t i = 0; i < result.size(); i += hn::Lanes(d)) {
    const size_t left = result.size() - i;
    hn::StoreN(Function(hn::LoadN(d, &arguments[i], left)...), d, &result[i], left);
  }
}

}  // namespace

const MathProbe math_probe = {
    .exp = apply<math::exp>,
    .expm1 = apply<math::expm1>,
    .log = apply<math::log>,
    .tanh = apply<math::tanh>,
    .sigmoid = apply<math::sigmoid>,
    .erf = apply<math::erf>,
    .erfc = apply<math::erfc>,
    .gelu = apply<math::gelu>,
    .softplus = apply<math::softplus>,
    .sin = apply<math::sin>,
    .cos = apply<math::cos>,
    .pow = apply<math::pow>,
};

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
