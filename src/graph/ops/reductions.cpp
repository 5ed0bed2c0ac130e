#include "graph/ops/reductions.hpp"

#include <cmath>

#include "graph/elements.hpp"
#include "graph/ops/arithmetic.hpp"

namespace legato::op {
namespace {

/// What a minimum or maximum of nothing gives: the far end of the element type.
template <class T>
T extreme(DType dtype, bool highest) {
  if constexpr (std::is_floating_point_v<T>) {
    return (highest ? 1 : -1) * std::numeric_limits<T>::infinity();
  } else {
    const bool is_signed = dtype >= DType::i8 && dtype <= DType::i64;
    const auto bits = dtype == DType::boolean ? 1 : 8 * size_of(dtype) - (is_signed ? 1 : 0);
    const auto top = static_cast<T>(UINT64_MAX >> (64 - bits));
    if (highest) return top;
    return is_signed ? ~top : 0;
  }
}

/// log(exp(a) + exp(b)). Equal infinities have no difference to take.
double log_add_exp(double a, double b) { return std::max(a, b) + std::log1p(a == b ? 1 : std::exp(-std::abs(a - b))); }

}  // namespace

Type AlongAxes::same_type(const Type& x) const {
  require(first >= 0 && first <= last && last <= x.rank(), "axes {} to {} do not exist in {}", first, last - 1, x);
  return x;
}

Type AlongAxes::reduced_type(const Type& x) const {
  Type type = same_type(x);
  std::fill(type.shape.begin() + first, type.shape.begin() + last, 1);
  return type;
}

Tensor Reduce::evaluate(Tensors inputs, const Extents& shape) const {
  const Lines lines(inputs[0].shape(), first, last);
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> x(inputs[0]);
    Elements<T> y(shape);
    const T neutral = kind >= min ? extreme<T>(inputs[0].dtype(), kind == min) : static_cast<T>(kind == product);
    lines.each([&](Index start, Index line) {
      T total = neutral;
      for (Index i = 0; i < lines.length; ++i) total = combine(kind, total, x[start + i * lines.inner]);
      y[line] = total;
    });
    return y.tensor();
  });
}

Tensor ArgReduce::evaluate(Tensors inputs, const Extents& shape) const {
  const Lines lines(inputs[0].shape(), first, last);
  require(lines.length > 0, "an empty axis has no {} element", largest ? "largest" : "smallest");
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> x(inputs[0]);
    Elements<Index> y(shape);
    lines.each([&](Index start, Index line) {
      for (Index i = 1; i < lines.length; ++i) {
        const T value = x[start + i * lines.inner];
        const T best = x[start + y[line] * lines.inner];
        if ((largest ? value > best : value < best) || (last_of_ties && value == best)) y[line] = i;
      }
    });
    return y.tensor();
  });
}

Type CumSum::infer(Types inputs) const {
  if (kind == log_sum_exp) require_float(inputs[0]);
  return same_type(inputs[0]);
}

Tensor CumSum::evaluate(Tensors inputs, const Extents& shape) const {
  const Lines lines(shape, first, last);
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> x(inputs[0]);
    Elements<T> y(shape);
    lines.each([&](Index start, Index) {
      for (Index i = start; i < start + lines.length * lines.inner; i += lines.inner) {
        if (i == start) y[i] = x[i];
        else if (kind == log_sum_exp) y[i] = static_cast<T>(log_add_exp(y[i - lines.inner], x[i]));
        else y[i] = combine(kind == sum ? Reduce::sum : Reduce::product, y[i - lines.inner], x[i]);
      }
    });
    return y.tensor();
  });
}

Type Softmax::infer(Types inputs) const {
  require_float(inputs[0]);
  return same_type(inputs[0]);
}

Tensor Softmax::evaluate(Tensors inputs, const Extents& shape) const {
  const Lines lines(shape, first, last);
  const Elements<double> x(inputs[0]);
  Elements<double> y(shape);
  lines.each([&](Index start, Index) {
    const Index end = start + lines.length * lines.inner;
    double peak = -std::numeric_limits<double>::infinity();
    double total = 0;
    for (Index i = start; i < end; i += lines.inner) peak = std::max(peak, x[i]);
    for (Index i = start; i < end; i += lines.inner) total += y[i] = std::exp(x[i] - peak);
    // A lone peak's own 1 would drown the others' sum, on which its logarithm rests.
    double others = 0;
    for (Index i = start; i < end; i += lines.inner) others += x[i] == peak ? 0 : y[i];
    const double log_total = total < 2 ? std::log1p(others) : std::log(total);
    for (Index i = start; i < end; i += lines.inner) y[i] = log ? x[i] - peak - log_total : y[i] / total;
  });
  return y.tensor();
}

Type Normalize::infer(Types inputs) const {
  require_float(inputs[0]);
  return same_type(inputs[0]);
}

Tensor Normalize::evaluate(Tensors inputs, const Extents& shape) const {
  const Lines lines(shape, first, last);
  const auto count = static_cast<double>(lines.length);
  const Elements<double> x(inputs[0]);
  Elements<double> y(shape);
  lines.each([&](Index start, Index) {
    const Index end = start + lines.length * lines.inner;
    double mean = 0;
    double variance = 0;
    for (Index i = start; centered && i < end; i += lines.inner) mean += x[i] / count;
    for (Index i = start; i < end; i += lines.inner) variance += (x[i] - mean) * (x[i] - mean) / count;
    for (Index i = start; i < end; i += lines.inner) y[i] = (x[i] - mean) / std::sqrt(variance + epsilon);
  });
  return y.tensor();
}

}  // namespace legato::op
