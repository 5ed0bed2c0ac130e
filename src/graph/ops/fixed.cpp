#include "graph/ops/fixed.hpp"

#include "graph/elements.hpp"
#include "graph/ops/fixed_arithmetic.hpp"

namespace legato::op {
namespace {

template <class Wanted>
Tensor saturated(const Saturating& op, const Extents& shape, const Wanted& wanted) {
  Elements<std::int16_t> y(shape);
  std::uint32_t count = 0;
  for (Index i = 0; i < y.size(); ++i) y[i] = legato_saturate(wanted(i, count), op.low, op.high, &count);
  if (op.saturations != nullptr) *op.saturations += count;
  return y.tensor();
}

}  // namespace

Type ToFixed::infer(Types inputs) {
  require(inputs[0].dtype == DType::f32, "{} is not of float32", inputs[0]);
  return {DType::i16, inputs[0].shape};
}

Tensor ToFixed::evaluate(Tensors inputs, const Extents& shape) const {
  const Elements<float> x(inputs[0]);
  return saturated(*this, shape, [&](Index i, std::uint32_t& count) { return nearest_step(x[i] * scale, count); });
}

Type FixedSum::infer(Types inputs) const {
  require(inputs.size() == c || (inputs.size() == d + 1 && axes == 0), "it cannot have {} inputs", inputs.size());
  const int rank = inputs[a].rank();
  require(axes >= 0 && axes <= rank, "{} does not have {} axes", inputs[a], axes);
  const Shape terms = part(inputs[a].shape, rank - axes, rank);
  require(product(terms).lowest() <= kMostTerms, "a sum has {} terms, and may have {}", product(terms), kMostTerms);
  Shape shape(rank - axes, 1);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = inputs[i].dtype;
    Shape summed = i < a ? Shape(axes, 1) : terms;
    require((i < a ? dtype == DType::i32 : dtype == DType::i16 || (dtype == DType::i8 && i == b && axes > 0)) &&
                inputs[i].rank() == rank && unify(summed, part(inputs[i].shape, rank - axes, rank)),
            "input {} cannot be {}", i, inputs[i]);
    shape = broadcast(shape, part(inputs[i].shape, 0, rank - axes));
  }
  return {DType::i16, joined(shape, Shape(axes, 1))};
}

Tensor FixedSum::evaluate(Tensors inputs, const Extents& shape) const {
  const Index terms = element_count(std::span(inputs[a].shape()).last(axes));
  std::vector<Elements<std::int32_t>> values;
  std::vector<Extents> strides;
  for (const Tensor& input : inputs) {
    values.emplace_back(input);
    strides.push_back(broadcast_strides(input.shape()));
  }
  Extents results;
  for_each_index(shape, [&](const Extents& index) {
    const auto at = [&](std::size_t input) { return values[input].begin() + dot(index, strides[input]); };
    const auto times = [](Index left, Index right) { return left * right; };
    Index sum = 0;
    for (std::size_t i = a; i < inputs.size(); i += 2)
      sum = std::inner_product(at(i), at(i) + terms, at(i + 1), sum, std::plus(), times);
    results.push_back(legato_rescale(sum, *at(gain), *at(bias)));
  });
  return saturated(*this, shape, [&](Index i, std::uint32_t&) { return results[i]; });
}

Type FixedTable::infer(Types inputs) {
  const Type& table = inputs[1];
  require(inputs[0].dtype == DType::i16 && table.dtype == DType::i32 && table.rank() == 2 &&
              table.shape[0].lowest() > 0 && table.shape[1] == Index{LEGATO_SEGMENT_WORDS},
          "cannot look {} up in {}", inputs[0], table);
  return inputs[0];
}

Tensor FixedTable::evaluate(Tensors inputs, const Extents& shape) const {
  const Elements<std::int16_t> x(inputs[0]);
  return saturated(*this, shape, [&](Index i, std::uint32_t&) {
    return legato_look_up(inputs[1].as<std::int32_t>().data(), inputs[1].shape()[0], x[i]);
  });
}

}  // namespace legato::op
