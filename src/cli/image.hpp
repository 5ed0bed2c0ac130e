// PNG and JPEG files as a model's input.
#pragma once

#include <legato/legato.hpp>

namespace legato::cli {

/// As typed on the command line. Each is needed where the file and the model leave it open.
struct ImageArguments {
  std::optional<std::string> pixels;      ///< A name such as 0..1, or MEAN/SCALE
  std::optional<std::string> resize;      ///< stretch or crop
  std::optional<std::string> background;  ///< black or white
  bool is_bgr = false;
};

bool is_image(const std::string& path);
/// Upright, and in the input's type, layout and size.
Tensor read_image(const std::string& path, const Port& input, const ImageArguments& arguments);

}  // namespace legato::cli
