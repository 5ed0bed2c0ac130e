// Distributions, all shaped from evenly drawn numbers.
#include <bit>
#include <numbers>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Unary;

/// Numbers from [0, 1), precise enough for a result of the given type.
Value* draw(Call& n, const Type& type) {
  const auto given = n.find<float>("seed");
  const auto seed = given ? std::optional<std::uint64_t>(std::bit_cast<std::uint32_t>(*given)) : std::nullopt;
  return n.make(op::Random({type.dtype == DType::f64 ? DType::f64 : DType::f32, type.shape}, seed));
}

Type declared(Call& n) {
  const auto extents = n.get<Extents>("shape");
  return {n.dtype("dtype", DType::f32), {extents.begin(), extents.end()}};
}

Type like_input(Call& n) { return {n.dtype("dtype", n[0]->dtype()), n[0]->shape()}; }

Value* uniform(Call& n, const Type& type) {
  require_float(type);
  const double low = n.real("low", 0);
  return n.cast(n.add(n.mul(draw(n, type), n.real("high", 1) - low), low), type.dtype);
}

/// The Box-Muller transform.
Value* normal(Call& n, const Type& type) {
  require_float(type);
  Value* pair = draw(n, {type.dtype, joined({2}, type.shape)});
  Value* radius = n.unary(Unary::sqrt, n.mul(n.unary(Unary::log, n.sub(1.0, n.pick(pair, 0, 0))), -2.0));
  Value* standard = n.mul(radius, n.unary(Unary::cos, n.mul(n.pick(pair, 0, 1), 2 * std::numbers::pi)));
  return n.cast(n.add(n.mul(standard, n.real("scale", 1)), n.real("mean", 0)), type.dtype);
}

Value* bernoulli(Call& n) { return n.cast(n.less(draw(n, n[0]->type), n.widened(n[0])), like_input(n).dtype); }

/// A sample's class is the number of running totals that it has passed.
Value* multinomial(Call& n) {
  require(n[0]->rank() == 2, "{} is not a matrix", n[0]->type);
  Value* shares = n.make(op::Softmax{{1, 2}}, {n.widened(n[0])});
  Value* totals = n.insert_axis(n.make(op::CumSum{{1, 2}}, {shares}), 1);
  Value* drawn = draw(n, {shares->dtype(), {shares->dim(0), n.integer("sample_size", 1), 1}});
  Value* level = n.mul(drawn, n.reduce(op::Reduce::max, totals, {2}));  // Rounding may leave the last total below 1.
  Value* passed = n.cast(n.binary(op::Binary::less_equal, totals, level), n.dtype("dtype", DType::i32));
  return n.remove_axis(n.reduce(op::Reduce::sum, passed, {2}), 2);
}

}  // namespace

void add_random(Table& table) {
  table["RandomUniform"] = [](Call& n) { return uniform(n, declared(n)); };
  table["RandomUniformLike"] = [](Call& n) { return uniform(n, like_input(n)); };
  table["RandomNormal"] = [](Call& n) { return normal(n, declared(n)); };
  table["RandomNormalLike"] = [](Call& n) { return normal(n, like_input(n)); };
  table["Bernoulli"] = bernoulli;
  table["Multinomial"] = multinomial;
}

}  // namespace legato::onnx
