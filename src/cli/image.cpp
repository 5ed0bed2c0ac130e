#include "image.hpp"

#include <climits>
#include <cmath>

#include "errors.hpp"
#include "files.hpp"
#include "picture.hpp"
#include "summary.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

using Pixel = Picture::Pixel;

/// Where an input has its rows, which its columns follow, and how many channels.
struct ImageAxes {
  std::size_t rows;
  Index channels;
  bool has_channels_last;
};

ImageAxes axes_of(const Port& input) {
  const std::vector<Axis>& axes = input.shape.value();
  const auto counts_channels = [](Index size) { return size == 1 || size == 3 || size == 4; };
  if (axes.size() == 2) return {0, 1, false};
  if (axes.size() == 3 || (axes.size() == 4 && axes[0].size.value_or(1) == 1)) {
    const std::size_t first = axes.size() - 3;
    const Index last = axes.back().size.value_or(0);
    if (counts_channels(axes[first].size.value_or(0)) && counts_channels(last))
      fail("input '{}' is {}, so its channels could be first or last; give a .npy file", input.name, to_string(input));
    if (counts_channels(last)) return {first, last, true};
    // Before rows and columns alone, an open axis is the batch.
    if (const Index size = axes[first].size.value_or(first == 0 ? 1 : 0); counts_channels(size))
      return {first + 1, size, false};
  }
  fail("input '{}' is {}, which is not one image of 1, 3 or 4 channels", input.name, to_string(input));
}

/// One number for all channels, or one each for red, green and blue.
std::optional<Pixel> per_channel(std::string_view text) {
  std::vector<float> numbers;
  for (const std::string_view item : split(text, ',')) numbers.push_back(parse_number<float>(item).value_or(NAN));
  if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) return {};
  if (numbers.size() == 1) return Pixel{numbers[0], numbers[0], numbers[0], numbers[0]};
  if (numbers.size() == 3) return Pixel{numbers[0], numbers[1], numbers[2], NAN};
  return {};
}

std::pair<Pixel, Pixel> mean_and_scale(const Port& input, Index channels, const ImageArguments& arguments) {
  const std::map<std::string, std::string> named{{"0..255", "0/1"},
                                                 {"0..1", "0/255"},
                                                 {"-1..1", "127.5/127.5"},
                                                 {"imagenet", "123.675,116.28,103.53/58.395,57.12,57.375"}};
  constexpr std::string_view forms = "0..255, 0..1, -1..1, imagenet or MEAN/SCALE";
  const std::string given = arguments.pixels.value_or("0..255");
  if (!is_floating(input.dtype) && (input.dtype != DType::u8 || given != "0..255"))
    fail("input '{}' is {}, and pixels are floats, or uint8 from 0 to 255", input.name, to_string(input));
  if (is_floating(input.dtype) && !arguments.pixels)
    fail("the model does not say which values '{}' takes for pixels; give --pixels {}", input.name, forms);

  const auto halves = split(named.contains(given) ? named.at(given) : given, '/');
  const auto mean = halves.size() == 2 ? per_channel(halves[0]) : std::nullopt;
  const auto scale = mean ? per_channel(halves[1]) : std::nullopt;
  if (!mean || !scale || std::ranges::count(*scale, 0.0F) > 0)
    throw UsageError(fmt::format("--pixels takes {}, not '{}'", forms, given));
  if (channels != 3 && std::isnan(mean->back() + scale->back()))
    fail("--pixels {} is for 3 channels, but input '{}' has {}", given, input.name, channels);
  return {*mean, *scale};
}

void flatten(Picture& picture, const std::string& path, const std::optional<std::string>& background) {
  for (Pixel& pixel : picture.pixels) {
    if (pixel[3] == 255) continue;
    if (!background) fail("{} has transparent pixels; say what is behind them with --background black or white", path);
    for (int i = 0; i < 3; ++i) pixel[i] = std::lerp(background == "white" ? 255.0F : 0.0F, pixel[i], pixel[3] / 255);
  }
}

/// ITU-R BT.601's weights, in a form that leaves grey exactly as it is.
float luma(const Pixel& pixel) { return pixel[1] + 0.299F * (pixel[0] - pixel[1]) + 0.114F * (pixel[2] - pixel[1]); }

}  // namespace

bool is_image(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg";
}

Tensor read_image(const std::string& path, const Port& input, const ImageArguments& arguments) {
  const auto [rows, channels, has_channels_last] = axes_of(input);
  const auto [mean, scale] = mean_and_scale(input, channels, arguments);
  Picture picture = Picture::read(path);
  if (channels < 4) flatten(picture, path, arguments.background);

  Extents shape;
  for (const Axis& axis : input.shape.value()) shape.push_back(axis.size.value_or(1));
  const Index height = shape[rows] = input.shape.value()[rows].size.value_or(picture.height);
  const Index width = shape[rows + 1] = input.shape.value()[rows + 1].size.value_or(picture.width);
  Tensor tensor(DType::f32, shape);
  if (width != picture.width || height != picture.height) {
    if (!arguments.resize || tensor.size() == 0 || std::max(width, height) > INT_MAX) {
      fail("{} is {} x {} pixels, but input '{}' takes {} x {}; give --resize stretch or crop", path, picture.width,
           picture.height, input.name, width, height);
    }
    picture = picture.resized(static_cast<int>(width), static_cast<int>(height), arguments.resize == "crop");
  }

  const std::span<float> values = tensor.as<float>();
  for (Index channel = 0; channel < channels; ++channel) {
    const Index own = arguments.is_bgr && channel < 3 ? 2 - channel : channel;
    for (Index at = 0; const Pixel& pixel : picture.pixels) {
      const float value = ((channels == 1 ? luma(pixel) : pixel[own]) - mean[own]) / scale[own];
      values[has_channels_last ? at * channels + channel : channel * height * width + at] =
          input.dtype == DType::u8 ? std::round(value) : value;
      ++at;
    }
  }
  return tensor.cast(input.dtype);
}

}  // namespace legato::cli
