#include "graph/ops/levels.hpp"

#include <cmath>

#include "graph/elements.hpp"

namespace legato::op {
namespace {

template <class Level>
Tensor levels_of(Tensors inputs, const Extents& shape, float lowest, const Level& level) {
  const Elements<float> a(broadcast_to(inputs[0], shape));
  const Elements<float> b(broadcast_to(inputs[1], shape));
  Elements<float> y(shape);
  for (Index i = 0; i < y.size(); ++i) y[i] = std::min(std::max(lowest, level(a[i], b[i])), lowest + UINT8_MAX);
  return y.tensor();
}

}  // namespace

Type Quantize::infer(Types inputs) const {
  require_same_dtype(inputs[0], inputs[1]);
  require(inputs[0].dtype == DType::f32 && (to == DType::u8 || to == DType::i8), "cannot quantize {} to {}", inputs[0],
          to);
  return {to, broadcast(inputs[0].shape, inputs[1].shape)};
}

Tensor Quantize::evaluate(Tensors inputs, const Extents& shape) const {
  return levels_of(inputs, shape, lowest(), [](float x, float zero) { return std::nearbyint(x) + zero; });
}

Type AddLevels::infer(Types inputs) {
  require_same_dtype(inputs[0], inputs[1]);
  require(inputs[0].dtype == DType::u8, "{} holds no levels", inputs[0]);
  return {DType::u8, broadcast(inputs[0].shape, inputs[1].shape)};
}

Tensor AddLevels::evaluate(Tensors inputs, const Extents& shape) const {
  return levels_of(inputs, shape, 0,
                   [this](float a, float b) { return std::nearbyint(a * left + b * right + offset); });
}

}  // namespace legato::op
