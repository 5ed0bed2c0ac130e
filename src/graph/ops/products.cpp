#include "graph/ops/products.hpp"

#include <cmath>
#include <complex>
#include <numbers>

#include "graph/elements.hpp"
#include "graph/ops/arithmetic.hpp"

namespace legato::op {
namespace {

struct Link {
  Index position;  ///< Of the window.
  Index element;   ///< That its tap falls on.
};

/// Calls `visit(tap, links)` for each tap, with the window positions at which it is not on padding.
template <class Visit>
void for_each_tap(const std::vector<Window>& windows, std::span<const Index> positions, std::span<const Index> elements,
                  Visit&& visit) {
  Extents sizes;
  for (const Window& window : windows) sizes.push_back(window.size);
  Index tap_number = 0;
  for_each_index(sizes, [&](const Extents& tap) {
    std::vector<Link> links{{0, 0}};
    for (std::size_t axis = 0; axis < windows.size(); ++axis) {
      const Window& window = windows[axis];
      const Index shift = tap[axis] * window.dilation - window.before.value();
      std::vector<Link> longer;
      for (const Link& link : links) {
        for (Index i = 0; i < positions[axis]; ++i) {
          const Index element = i * window.stride + shift;
          if (element < 0 || element >= elements[axis]) continue;
          longer.push_back({link.position * positions[axis] + i, link.element * elements[axis] + element});
        }
      }
      links = std::move(longer);
    }
    visit(tap_number++, links);
  });
}

/// Both convolutions link a windowed tensor to the tensor that holds one value per window.
Tensor convolve(const Windowed& op, Index groups, bool transposed, Tensors inputs, const Extents& shape) {
  const Elements<double> x(inputs[0]);
  const Elements<double> weights(inputs[1]);
  Elements<double> y(shape);
  const int channel_axis = op.channel_axis(static_cast<int>(shape.size()));
  const std::span per_window(transposed ? inputs[0].shape() : shape);
  const std::span windowed(transposed ? shape : inputs[0].shape());
  const Lines outer(per_window, channel_axis, channel_axis + 1);
  const Lines inner(windowed, channel_axis, channel_axis + 1);
  const Lines filters(inputs[1].shape(), 1, 2);

  const auto add_tap = [&](Index tap, const std::vector<Link>& links) {
    for (Index plane = 0; plane < outer.outer * outer.length; ++plane) {
      const Index filter = plane % outer.length;
      const Index first = plane / outer.length * inner.length + filter / (outer.length / groups) * filters.length;
      for (Index c = 0; c < filters.length; ++c) {
        const double weight = weights[(filter * filters.length + c) * filters.inner + tap];
        const Index positions = plane * outer.inner;
        const Index elements = (first + c) * inner.inner;
        for (const Link& link : links) {
          if (transposed) y[elements + link.element] += weight * x[positions + link.position];
          else y[positions + link.position] += weight * x[elements + link.element];
        }
      }
    }
  };
  for_each_tap(op.windows, per_window.subspan(channel_axis + 1), windowed.subspan(channel_axis + 1), add_tap);
  return y.tensor();
}

DType type_of_sums(const Type& x, const Type& weights) {
  if (multiplies_levels(x.dtype, weights.dtype)) return DType::i32;
  require_same_dtype(x, weights);
  return x.dtype;
}

void require_filters(const Windowed& op, Index groups, const Type& x, const Type& weights) {
  const auto has_size = [](const Window& window, const Dim& size) { return may_equal(window.size, size); };
  require(op.channel_axis(x.rank()) >= 0 && weights.rank() > 2 &&
              std::ranges::equal(op.windows, std::span(weights.shape).subspan(2), has_size),
          "the weights {} do not fit the input {}", weights, x);
  require(groups > 0 && may_equal(floor_div(weights.shape[0], groups) * groups, weights.shape[0]),
          "the weights {} do not divide into {} groups", weights, groups);
}

/// By Gaussian elimination in place, on the largest pivot of each column.
double determinant(std::span<double> matrix, Index size) {
  const auto row = [&](Index i) { return matrix.subspan(i * size, size); };
  double result = 1;
  for (Index k = 0; k < size; ++k) {
    Index pivot = k;
    for (Index i = k + 1; i < size; ++i)
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k])) pivot = i;
    if (row(pivot)[k] == 0) return 0;
    if (pivot != k) std::ranges::swap_ranges(row(pivot), row(k));
    result *= pivot == k ? row(k)[k] : -row(k)[k];
    for (Index i = k + 1; i < size; ++i)
      for (Index j = k + 1; j < size; ++j) row(i)[j] -= row(i)[k] / row(k)[k] * row(k)[j];
  }
  return result;
}

}  // namespace

Type MatMul::infer(Types inputs) {
  const Type& a = inputs[0];
  const Type& b = inputs[1];
  const DType dtype = type_of_sums(a, b);
  const int rows = a.rank() - 2;
  require(rows >= 0 && a.rank() == b.rank() && may_equal(a.shape.back(), b.shape[rows]), "cannot multiply {} by {}", a,
          b);
  return {dtype, joined(broadcast(part(a.shape, 0, rows), part(b.shape, 0, rows)), {a.shape[rows], b.shape.back()})};
}

Tensor MatMul::evaluate(Tensors inputs, const Extents& shape) {
  const Extents a_strides = broadcast_strides(inputs[0].shape());
  Extents b_strides = broadcast_strides(inputs[1].shape());
  b_strides[shape.size() - 2] = 0;
  const Index depth = inputs[0].shape().back();
  const Index columns = shape.back();
  return in_wide_type(inputs[0].dtype(), [&]<class T>(T) {
    const Elements<T> a(inputs[0]);
    const Elements<T> b(inputs[1]);
    Elements<T> c(shape);
    Index c_row = 0;
    for_each_index(std::span(shape).first(shape.size() - 1), [&](const Extents& row) {
      const Index a_row = dot(row, a_strides);
      const Index b_matrix = dot(row, b_strides);
      for (Index k = 0; k < depth; ++k)
        for (Index n = 0; n < columns; ++n)
          c[c_row + n] = wrapping_add(c[c_row + n], wrapping_multiply(a[a_row + k], b[b_matrix + k * columns + n]));
      c_row += columns;
    });
    return c.tensor();
  });
}

Reach MatMul::reach(Types inputs, std::size_t input, int axis) {
  const int rows = inputs[0].rank() - 2;
  if (axis < rows) return Reach::broadcasting(inputs, input, axis);
  return {std::cmp_equal(input, axis - rows) ? Reach::point : Reach::none, axis};
}

Type Det::infer(Types inputs) {
  const Type& x = inputs[0];
  require_float(x);
  require(x.rank() >= 2 && may_equal(x.shape[x.rank() - 2], x.shape.back()), "{} is not a square matrix", x);
  return {x.dtype, part(x.shape, 0, x.rank() - 2)};
}

Tensor Det::evaluate(Tensors inputs, const Extents& shape) {
  const Index size = inputs[0].shape().back();
  Elements<double> scratch(Tensor(inputs[0].view()));
  Elements<double> y(shape);
  for (Index i = 0; i < y.size(); ++i)
    y[i] = determinant(std::span(scratch).subspan(i * size * size, size * size), size);
  return y.tensor();
}

Type Windowed::output_type(const Type& x, const Dim& channels) const {
  Type type{x.dtype, joined(part(x.shape, 0, channel_axis(x.rank())), {channels})};
  for (const Window& window : windows) {
    require(window.size > 0 && window.stride > 0 && window.dilation > 0,
            "a window's size, stride and dilation must be positive");
    require(window.count.highest() >= 0, "the input {} is shorter than a window of {}", x, window.span());
    type.shape.push_back(window.count);
  }
  return type;
}

Type Conv::infer(Types inputs) const {
  const Type& x = inputs[0];
  const Type& weights = inputs[1];
  require_filters(*this, groups, x, weights);
  require(may_equal(x.shape[channel_axis(x.rank())], weights.shape[1] * groups),
          "the input {} lacks the {} channels that the weights take", x, weights.shape[1] * groups);
  if (!multiplies_levels(x.dtype, weights.dtype)) require_float(x);
  return {type_of_sums(x, weights), output_type(x, weights.shape[0]).shape};
}

Tensor Conv::evaluate(Tensors inputs, const Extents& shape) const {
  return convolve(*this, groups, false, inputs, shape);
}

Reach Conv::reach(Types inputs, std::size_t input, int axis) const {
  const int channels = channel_axis(inputs[0].rank());
  if (axis == channels) return groups == 1 ? Reach{input == 0 ? Reach::none : Reach::point, 0} : Reach{};
  if (input == 1) return {Reach::none};
  return {axis < channels ? Reach::point : Reach::window, axis};
}

Type ConvTranspose::infer(Types inputs) const {
  const Type& x = inputs[0];
  const Type& weights = inputs[1];
  require_filters(*this, groups, x, weights);
  require(may_equal(x.shape[channel_axis(x.rank())], weights.shape[0]),
          "the input {} lacks the {} channels that the weights take", x, weights.shape[0]);
  require_float(x);
  require_same_dtype(x, weights);
  return output_type(x, weights.shape[1] * groups);
}

Tensor ConvTranspose::evaluate(Tensors inputs, const Extents& shape) const {
  return convolve(*this, groups, true, inputs, shape);
}

Type Pool::infer(Types inputs) const {
  const Type& x = inputs[0];
  require(channel_axis(x.rank()) >= 0, "{} has too few axes for {} windows", x, windows.size());
  return output_type(x, x.shape[channel_axis(x.rank())]);
}

Tensor Pool::evaluate(Tensors inputs, const Extents& shape) const {
  const Elements<double> x(inputs[0]);
  Elements<double> y(shape);
  if (kind == max) std::ranges::fill(y, -std::numeric_limits<double>::infinity());
  const int first = channel_axis(static_cast<int>(shape.size())) + 1;
  const Lines from(inputs[0].shape(), first, first);
  const Lines to(shape, first, first);
  const auto add_tap = [&](Index, const std::vector<Link>& links) {
    for (Index plane = 0; plane < to.outer; ++plane) {
      for (const Link& link : links) {
        const double value = x[plane * from.inner + link.element];
        double& result = y[plane * to.inner + link.position];
        if (kind == sum) result += value;
        else if (value > result || std::isnan(value)) result = value;
      }
    }
  };
  for_each_tap(windows, std::span(shape).subspan(first), std::span(inputs[0].shape()).subspan(first), add_tap);
  return y.tensor();
}

Reach Pool::reach(Types inputs, std::size_t, int axis) const {
  return {axis > channel_axis(inputs[0].rank()) ? Reach::window : Reach::point, axis};
}

Type Dft::infer(Types inputs) const {
  const Type& x = inputs[0];
  require_float(x);
  require(x.rank() >= 2 && (may_equal(x.shape.back(), 1) || may_equal(x.shape.back(), 2)),
          "the last axis of {} must hold a real or a complex number", x);
  return {x.dtype, joined(part(x.shape, 0, x.rank() - 2), {bins, 2})};
}

Tensor Dft::evaluate(Tensors inputs, const Extents& shape) const {
  const Elements<double> x(inputs[0]);
  Elements<double> y(shape);
  const int axis = static_cast<int>(shape.size()) - 2;
  const Lines from(inputs[0].shape(), axis, axis + 1);
  std::vector<std::complex<double>> roots;
  const double step = (inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(from.length);
  for (Index n = 0; n < from.length; ++n) roots.push_back(std::polar(1.0, step * static_cast<double>(n)));

  for (Index bin = 0; bin < y.size() / 2; ++bin) {
    const Index first = bin / shape[axis] * from.length;
    for (Index n = 0, turn = 0; n < from.length; ++n) {
      const double real = x[(first + n) * from.inner];
      const double imaginary = from.inner == 2 ? x[(first + n) * 2 + 1] : 0;
      y[2 * bin] += real * roots[turn].real() - imaginary * roots[turn].imag();
      y[2 * bin + 1] += real * roots[turn].imag() + imaginary * roots[turn].real();
      for (turn += bin % shape[axis]; turn >= from.length;) turn -= from.length;
    }
  }
  return y.tensor();
}

}  // namespace legato::op
