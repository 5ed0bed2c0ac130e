// Rules that find Fourier transforms, and express them as a few small matrix products.
#include <cmath>
#include <complex>
#include <numbers>

#include "graph/elements.hpp"
#include "rewrite/axes.hpp"
#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

/// Fourier transforms on planes of real and imaginary parts, as the four-step algorithm: two
/// products with small matrices, and a twiddle between them.
class Fourier {
 public:
  Fourier(Builder& builder, bool inverse) : b(builder), turn_((inverse ? 2 : -2) * std::numbers::pi) {}

  /// The length of the transforms in the last step, or 1 if the whole is done as one product.
  static Index radix(Index length) {
    if (length <= kMaxRadix) return 1;
    Index best = 1;
    for (Index r = 2; r * r <= length && (r <= kMaxRadix || best == 1); ++r)
      if (length % r == 0) best = r;
    return best;
  }

  /// [..., 1 or 2, length] to [..., 2, bins].
  Value* transform(Value* x, Index bins) {
    const Index length = x->dim(-1).value();
    const Index inner = radix(length);
    if (inner == 1) {
      Value* weights = matrix(x->dim(-2).value(), length, bins);
      return split_axis(b, b.matmul(join_axes(b, x, -2), weights), -1, 2, bins);
    }
    const Index outer = length / inner;
    Value* partial = transform(b.move_axis(split_axis(b, x, -1, outer, inner), -1, -3), outer);
    Value* real = b.pick(partial, -2, 0);
    Value* imaginary = b.pick(partial, -2, 1);
    Value* cosines = table(inner, outer, [&](Index n, Index k) { return std::cos(angle(n * k, length)); });
    Value* sines = table(inner, outer, [&](Index n, Index k) { return std::sin(angle(n * k, length)); });
    Value* turned = b.concat(
        {b.sub(b.mul(real, cosines), b.mul(imaginary, sines)), b.add(b.mul(real, sines), b.mul(imaginary, cosines))},
        -2);
    const Index rows = ceil_div(bins, outer).value();
    Value* spectrum = b.matmul(swap_last_axes(b, matrix(2, inner, rows)), turned);
    return b.slice(join_axes(b, split_axis(b, spectrum, -2, 2, rows), -2), -1, 0, bins);
  }

 private:
  static constexpr Index kMaxRadix = 32;

  double angle(Index numerator, Index length) const {
    return turn_ * static_cast<double>(numerator % length) / static_cast<double>(length);
  }

  template <class Element>
  Value* table(Index rows, Index columns, const Element& element) {
    Tensor result(DType::f32, {rows, columns});
    auto next = result.as<float>().begin();
    for (Index row = 0; row < rows; ++row)
      for (Index column = 0; column < columns; ++column) *next++ = static_cast<float>(element(row, column));
    return b.constant(result);
  }

  /// Takes `parts` planes of `length` to two planes of `bins`.
  Value* matrix(Index parts, Index length, Index bins) {
    return table(parts * length, 2 * bins, [&](Index row, Index column) {
      const double phase = angle((row % length) * (column % bins), length);
      if (row / length == column / bins) return std::cos(phase);
      return row < length ? std::sin(phase) : -std::sin(phase);
    });
  }

  Builder& b;
  double turn_;
};

Value* dft_as_products(Builder& b, Value* y) {
  constexpr Index kMaxPrime = 2048;  // Its matrix takes 64 MiB.
  const auto* dft = y->made_by<op::Dft>();
  if (!dft || y->dtype() != DType::f32 || !y->input(0)->dim(-2).is_constant() || !y->input(0)->dim(-1).is_constant() ||
      !dft->bins.is_constant())
    return nullptr;
  Index rest = y->input(0)->dim(-2).value();
  while (Fourier::radix(rest) > 1) rest /= Fourier::radix(rest);
  if (rest == 0 || rest > kMaxPrime) return nullptr;
  return swap_last_axes(b, Fourier(b, dft->inverse).transform(swap_last_axes(b, y->input(0)), dft->bins.value()));
}

Value* uneven_dft_as_products(Builder& b, Value* y) {
  constexpr Index kShortestFast = 32;  // From here on, the CPU has a kernel for powers of two.
  if (!y->made_by<op::Dft>() || !y->input(0)->dim(-2).is_constant()) return nullptr;
  const Index length = y->input(0)->dim(-2).value();
  return length >= kShortestFast && std::has_single_bit<std::uint64_t>(length) ? nullptr : dft_as_products(b, y);
}

/// Whether the rows are a window times all cosines and then all negated sines, to within their own rounding.
bool is_fourier_basis(const Elements<float>& weights, Index length, Index bins) {
  double peak = 0;
  for (Index n = 0; n < length; ++n) peak = std::max<double>(peak, std::abs(weights[n]));
  const double tolerance = 2 * peak * std::numeric_limits<float>::epsilon();
  std::vector<std::complex<double>> roots;
  for (Index n = 0; n < length; ++n)
    roots.push_back(std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(length)));
  for (Index k = 0; k < bins; ++k) {
    for (Index n = 0; n < length; ++n) {
      const std::complex<double> stored(weights[k * length + n], weights[(bins + k) * length + n]);
      if (!(std::norm(stored - roots[k * n % length] * double{weights[n]}) <= tolerance * tolerance)) return false;
    }
  }
  return true;
}

/// Exporters without an STFT operator store its basis as convolution weights, which outweigh many a small model.
Value* conv_as_dft(Builder& b, Value* y) {
  constexpr Index kShortest = 128;

  const auto* conv = y->made_by<op::Conv>();
  if (!conv || conv->windows.size() != 1 || conv->groups != 1 || y->dtype() != DType::f32) return nullptr;
  const op::Window& window = conv->windows.front();
  const Index bins = window.size / 2 + 1;
  Value* weights = y->input(1);
  if (window.size < kShortest || window.size % 8 != 0 || window.dilation != 1 || window.before.lowest() < 0 ||
      !weights->is_constant() || weights->shape() != Shape{2 * bins, 1, window.size} ||
      !is_fourier_basis(Elements<float>(weights->tensor()), window.size, bins))
    return nullptr;

  Value* signal = b.remove_axis(y->input(0), -2);
  const Dim end = (window.count - 1) * window.stride + window.size;
  signal = b.pad(signal, -1, window.before, max(end - window.before - signal->dim(-1), 0));
  Value* frames = b.make(op::Frames(signal->rank() - 1, window.count, window.size, window.stride), {signal});
  Value* windowed = b.mul(frames, b.reshape(b.slice(weights, 0, 0, 1), {window.size}));
  Value* spectra = b.make(op::Dft{bins}, {b.insert_axis(windowed, -1)});
  return join_axes(b, b.move_axis(swap_last_axes(b, spectra), -3, -1), -3);
}

}  // namespace

std::vector<Rule> fourier_rules() {
  return {Rule{"conv_as_dft", conv_as_dft}, Rule{"uneven_dft_as_products", uneven_dft_as_products}};
}

Rule every_dft_as_products() { return {"dft_as_products", dft_as_products}; }

}  // namespace legato
