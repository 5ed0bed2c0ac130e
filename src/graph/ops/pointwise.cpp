#include "graph/ops/pointwise.hpp"

#include <cstring>

#include "graph/allocation.hpp"
#include "graph/elements.hpp"
#include "graph/ops/arithmetic.hpp"

namespace legato::op {

Type Unary::infer(Types inputs) const {
  if (kind > round) require_float(inputs[0]);
  return inputs[0];
}

Tensor Unary::evaluate(Tensors inputs, const Extents& shape) const {
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> x(inputs[0]);
    Elements<T> y(shape);
    for (Index i = 0; i < y.size(); ++i) y[i] = op::apply(kind, x[i]);
    return y.tensor();
  });
}

Type Binary::infer(Types inputs) const {
  require_same_dtype(inputs[0], inputs[1]);
  if (kind == elu) require_float(inputs[0]);
  require(!is_bitwise() || is_integer(inputs[0].dtype), "{} is not of an integer type", inputs[0]);
  return {compares() ? DType::boolean : inputs[0].dtype, broadcast(inputs[0].shape, inputs[1].shape)};
}

Tensor Binary::evaluate(Tensors inputs, const Extents& shape) const {
  // Scaling weights is most of constant folding, and one product in f32 is rounded just as well.
  if (kind == mul && inputs[0].dtype() == DType::f32) {
    const std::array operands{broadcast_to(inputs[0], shape), broadcast_to(inputs[1], shape)};
    Tensor y = uninitialised(DType::f32, shape);
    std::ranges::transform(operands[0].as<float>(), operands[1].as<float>(), y.as<float>().begin(), std::multiplies());
    return y;
  }
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> a(broadcast_to(inputs[0], shape));
    const Elements<T> b(broadcast_to(inputs[1], shape));
    require(!std::is_integral_v<T> || !divides() || !contains(b, T{0}), "an integer is divided by zero");
    Elements<T> y(shape);
    for (Index i = 0; i < y.size(); ++i) y[i] = op::apply(kind, a[i], b[i]);
    return y.tensor();
  });
}

Type Select::infer(Types inputs) {
  require(inputs[0].dtype == DType::boolean, "the condition is {}, not boolean", inputs[0]);
  require_same_dtype(inputs[1], inputs[2]);
  return {inputs[1].dtype, broadcast(inputs[0].shape, broadcast(inputs[1].shape, inputs[2].shape))};
}

Tensor Select::evaluate(Tensors inputs, const Extents& shape) {
  const Elements<std::uint8_t> condition(broadcast_to(inputs[0], shape));
  const Tensor a = broadcast_to(inputs[1], shape);
  const Tensor b = broadcast_to(inputs[2], shape);
  Tensor y(a.dtype(), shape);
  const std::size_t size = size_of(y.dtype());
  for (Index i = 0; i < condition.size(); ++i)
    std::memcpy(y.data() + i * size, (condition[i] != 0 ? a : b).data() + i * size, size);
  return y;
}

Type BitCast::infer(Types inputs) const {
  require(size_of(to) == size_of(inputs[0].dtype), "the elements of {} and {} differ in size", inputs[0], to);
  return {to, inputs[0].shape};
}

}  // namespace legato::op
