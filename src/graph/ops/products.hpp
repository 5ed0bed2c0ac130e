// Matrix products and sliding windows.
#pragma once

#include "graph/ops/facts.hpp"

namespace legato::op {

/// Whether a product takes u8 levels and weights of i8 or i16, and gives their exact sums as i32.
inline bool multiplies_levels(DType x, DType weights) {
  return x == DType::u8 && (weights == DType::i8 || weights == DType::i16);
}

/// [..., M, K] x [..., K, N]; the leading axes broadcast.
struct MatMul {
  static constexpr std::string_view name = "mat_mul";
  static constexpr std::size_t arity = 2;

  static Type infer(Types inputs);
  static Tensor evaluate(Tensors inputs, const Extents& shape);
  static Reach reach(Types inputs, std::size_t input, int axis);
  static auto fields() { return std::tie(); }
};

/// The determinants of [..., M, M], as [...].
struct Det {
  static constexpr std::string_view name = "det";

  static Type infer(Types inputs);
  static Tensor evaluate(Tensors inputs, const Extents& shape);
  static Reach reach(Types, std::size_t, int axis) { return {Reach::point, axis}; }
  static auto fields() { return std::tie(); }
};

/// Along one axis, tap t of output i sits at input position i * stride + t * dilation - before.
/// Positions outside the input are padding, so `before` and `count` express every dialect's way of
/// padding, rounding and cropping.
struct Window {
  Index size = 1, stride = 1, dilation = 1;
  Dim before;
  Dim count;  ///< The output's length.

  Index span() const { return (size - 1) * dilation + 1; }
  auto fields() { return std::tie(size, stride, dilation, before, count); }
};

/// An operator with a window along each of its last axes. Channels come just before those.
struct Windowed {
  std::vector<Window> windows;

  int channel_axis(int rank) const { return rank - static_cast<int>(windows.size()) - 1; }
  /// The window along an axis of the data, or null.
  Window* window_along(int rank, int axis) {
    return axis > channel_axis(rank) ? &windows[axis - channel_axis(rank) - 1] : nullptr;
  }
  void dims(auto&& visit) {
    for (Window& window : windows) {
      visit(window.before);
      visit(window.count);
    }
  }
  static bool is_parameter(std::size_t input) { return input == 1; }

 protected:
  Type output_type(const Type& x, const Dim& channels) const;
};

/// (x [..., C, spatial...], weights [O, C / groups, taps...])
struct Conv : Windowed {
  static constexpr std::string_view name = "conv";
  static constexpr std::size_t arity = 2;
  Index groups = 1;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  Reach reach(Types inputs, std::size_t input, int axis) const;
  auto fields() { return std::tie(windows, groups); }
};

/// (x [..., C, spatial...], weights [C, O / groups, taps...]). Its windows run over the output.
struct ConvTranspose : Windowed {
  static constexpr std::string_view name = "conv_transpose";
  static constexpr std::size_t arity = 2;
  Index groups = 1;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(windows, groups); }
};

/// Padding takes no part in the sum or the maximum.
struct Pool : Windowed {
  static constexpr std::string_view name = "pool";
  enum Kind : std::uint8_t { sum, max };
  Kind kind = sum;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  Reach reach(Types inputs, std::size_t input, int axis) const;
  auto fields() { return std::tie(windows, kind); }
};

/// The Fourier transform, unscaled, of [..., N, 1] real or [..., N, 2] complex numbers: its first
/// `bins` values, as [..., bins, 2].
struct Dft {
  static constexpr std::string_view name = "dft";
  Dim bins;
  bool inverse = false;

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  static Reach reach(Types inputs, std::size_t, int axis) {
    return axis < inputs[0].rank() - 2 ? Reach{Reach::point, axis} : Reach{};
  }
  void dims(auto&& visit) { visit(bins); }
  auto fields() { return std::tie(bins, inverse); }
};

}  // namespace legato::op
