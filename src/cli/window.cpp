#include "window.hpp"

#include <algorithm>
#include <cmath>
#include <legato/builder.hpp>
#include <numbers>

#include "errors.hpp"

namespace legato::cli {
namespace {

constexpr int fourier_opset = 9;

/// Periodic, so that its overlaps add up evenly.
Tensor taper_of(std::string_view name, Index size) {
  Tensor taper(DType::f32, {size});
  for (Index i = 0; float& weight : taper.as<float>()) {
    const double sine = std::sin(std::numbers::pi * static_cast<double>(i++) / static_cast<double>(size));
    weight = static_cast<float>(name == "hann" ? sine * sine : sine);
  }
  return taper;
}

/// The taper under which frames add up to the audio again.
Tensor dual_of(const Tensor& taper, Index hop) {
  std::vector<float> energies(hop);
  for (Index i = 0; const float weight : taper.as<float>()) energies[i++ % hop] += weight * weight;
  Tensor dual(taper.view());
  for (Index i = 0; float& weight : dual.as<float>()) weight /= energies[i++ % hop];
  return dual;
}

Program transform(const Tensor& taper, bool is_inverse) {
  ModelBuilder builder(fourier_opset);
  const Port axes = builder.constant(Tensor(DType::i64, {1}));
  const auto tapered = [&](const Port& x) { return builder.node("Multiply", {x, builder.constant(taper)})[0]; };
  const Port x = builder.input("x", DType::f32, is_inverse ? Extents{taper.size() / 2 + 1, 2} : taper.shape());
  const Port y =
      is_inverse ? tapered(builder.node("IRDFT", {x, axes})[0]) : builder.node("RDFT", {tapered(x), axes})[0];
  return compile(builder.model({y}), {.threads = 1});
}

}  // namespace

Window::Fourier Window::fourier_for(const AudioInput& input) {
  const Tensor taper = taper_of(input.stft.value(), input.context + input.chunk);
  return {transform(taper, false), transform(dual_of(taper, input.chunk), true), {}, std::vector<float>(taper.size())};
}

Window::Window(AudioInput input) : input_(std::move(input)), samples_(DType::f32, {input_.context + input_.chunk}) {
  if (input_.stft) fourier_ = fourier_for(input_);
}

Index Window::advance(AudioReader& audio) {
  const std::span<float> samples = samples_.as<float>();
  std::shift_left(samples.begin(), samples.end(), input_.chunk);
  const std::span<float> chunk = samples.subspan(input_.context);
  const std::size_t count = audio.read(chunk);
  std::ranges::fill(chunk.subspan(count), 0.0F);
  if (fourier_) fourier_->spectrum = fourier_->forward.run({samples_.view()})[0];
  return static_cast<Index>(count);
}

TensorView Window::contents() const {
  return {DType::f32, input_.shape, (fourier_ ? fourier_->spectrum : samples_).data()};
}

std::span<const float> Window::samples_from(const Port& output, const Tensor& result) {
  const auto is_long = [](Index size) { return size != 1; };
  const bool fits = fourier_ ? result.shape() == input_.shape
                             : std::ranges::count_if(result.shape(), is_long) <= 1 &&
                                   (output.time_axis || result.size() == input_.chunk);
  if (result.dtype() != DType::f32 || !fits) {
    fail("output '{}' is {}, so it is not {}; save it as .npz", output.name, to_string(result),
         fourier_ ? "a spectrum like the input" : fmt::format("the {} samples of a chunk", input_.chunk));
  }
  if (!fourier_) return result.as<float>();

  auto& [forward, inverse, spectrum, sums] = *fourier_;
  const Tensor frame = inverse.run({TensorView(DType::f32, spectrum.shape(), result.data())})[0];
  std::fill(std::shift_left(sums.begin(), sums.end(), input_.chunk), sums.end(), 0.0F);
  std::ranges::transform(sums, frame.as<float>(), sums.begin(), std::plus());
  return std::span(sums).first(input_.chunk);
}

}  // namespace legato::cli
