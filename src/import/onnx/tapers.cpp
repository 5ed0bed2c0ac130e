// The windows and filter banks of spectrograms. They are computed in f64, and usually folded.
#include <numbers>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Unary;

Value* as_asked(Call& n, Value* x) { return n.cast(x, n.dtype("output_datatype", DType::f32)); }

/// The sum of `amplitudes[k] * cos(k * phase)`, over one turn of the phase.
Value* cosine_window(Call& n, std::initializer_list<double> amplitudes) {
  const Dim size = n.size_of(0);
  Value* turns = n.div(n.iota(size, DType::f64), n.scalar(DType::f64, n.flag("periodic", true) ? size : size - 1));
  Value* total = n.scalar(DType::f64, 0.0);
  for (int k = 0; const double amplitude : amplitudes)
    total = n.add(total, n.mul(n.unary(Unary::cos, n.mul(turns, 2 * std::numbers::pi * k++)), amplitude));
  return as_asked(n, total);
}

Value* hamming_window(Call& n) {
  if (n.opset < 29) return cosine_window(n, {25.0 / 46, -21.0 / 46});
  return cosine_window(n, {n.real("alpha", 0.54F), -n.real("beta", 0.46F)});
}

Value* mel_weights(Call& n) {
  constexpr double kKneeHertz = 700;
  const Dim bands = n.size_of(0);
  const Dim length = n.size_of(1);
  const auto real = [&](std::size_t input) { return n.cast(n.reshape(n[input], {}), DType::f64); };
  const auto pitch = [&](std::size_t input) { return n.unary(Unary::log1p, n.div(real(input), kKneeHertz)); };
  Value* step = n.div(n.sub(pitch(4), pitch(3)), n.scalar(DType::f64, bands + 2));
  Value* hertz = n.mul(n.unary(Unary::expm1, n.add(n.mul(n.iota(bands + 2, DType::f64), step), pitch(3))), kKneeHertz);
  Value* edges = n.unary(Unary::floor, n.div(n.mul(hertz, n.scalar(DType::f64, length + 1)), real(2)));

  Value* bin = n.insert_axis(n.iota(floor_div(length, 2) + 1, DType::f64), 1);
  Value* peak = n.slice(edges, 0, 1, bands);
  Value* foot = n.select(n.less(bin, peak), n.slice(edges, 0, 0, bands), n.slice(edges, 0, 2, bands));
  Value* slope = n.sub(1.0, n.unary(Unary::abs, n.div(n.sub(bin, peak), n.sub(foot, peak))));
  return as_asked(n, n.select(n.equal(bin, peak), 1.0, n.max(slope, 0.0)));
}

}  // namespace

void add_tapers(Table& table) {
  table["HannWindow"] = [](Call& n) { return cosine_window(n, {0.5, -0.5}); };
  table["HammingWindow"] = hamming_window;
  table["BlackmanWindow"] = [](Call& n) { return cosine_window(n, {0.42, -0.5, 0.08}); };
  table["MelWeightMatrix"] = mel_weights;
}

}  // namespace legato::onnx
