#include "graph/ops/ordering.hpp"

#include <cmath>

#include "graph/elements.hpp"

namespace legato::op {
namespace {

template <class T>
bool precedes(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

Extents positions(Index count) {
  Extents all(count);
  std::iota(all.begin(), all.end(), Index{0});
  return all;
}

}  // namespace

Type TopK::infer(Types inputs) const {
  require_axis(inputs[0], axis);
  require(count.highest() >= 0 && (inputs[0].shape[axis] - count).highest() >= 0,
          "cannot take {} elements from axis {} of {}", count, axis, inputs[0]);
  Type type{DType::i64, inputs[0].shape};
  type.shape[axis] = count;
  return type;
}

Tensor TopK::evaluate(Tensors inputs, const Extents& shape) const {
  const Lines lines(inputs[0].shape(), axis, axis + 1);
  const Index kept = shape[axis];
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> x(inputs[0]);
    Elements<Index> y(shape);
    lines.each([&](Index start, Index line) {
      const auto is_better = [&](Index i, Index j) {
        const T a = x[start + (largest ? j : i) * lines.inner];
        const T b = x[start + (largest ? i : j) * lines.inner];
        return precedes(a, b) || (!precedes(b, a) && i < j);
      };
      Extents order = positions(lines.length);
      std::ranges::partial_sort(order, order.begin() + kept, is_better);
      for (Index i = 0; i < kept; ++i) y[(line / lines.inner * kept + i) * lines.inner + line % lines.inner] = order[i];
    });
    return y.tensor();
  });
}

Type DenseRank::infer(Types inputs) {
  require(inputs[0].rank() >= 2, "{} has no rows", inputs[0]);
  return {DType::i64, part(inputs[0].shape, 0, inputs[0].rank() - 1)};
}

Tensor DenseRank::evaluate(Tensors inputs, const Extents& shape) {
  const auto rank = static_cast<int>(shape.size());
  const Lines rows(inputs[0].shape(), rank - 1, rank);
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> x(inputs[0]);
    Elements<Index> y(shape);
    for (Index first = 0; first < y.size(); first += rows.length) {
      const auto row = [&](Index i) { return std::span(x).subspan((first + i) * rows.inner, rows.inner); };
      const auto is_before = [&](Index i, Index j) {
        return std::ranges::lexicographical_compare(row(i), row(j), precedes<T>);
      };
      Extents order = positions(rows.length);
      std::ranges::sort(order, is_before);
      for (Index i = 1; i < rows.length; ++i)
        y[first + order[i]] = y[first + order[i - 1]] + (is_before(order[i - 1], order[i]) ? 1 : 0);
    }
    return y.tensor();
  });
}

}  // namespace legato::op
