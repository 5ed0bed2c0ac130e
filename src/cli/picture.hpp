#pragma once

#include <array>
#include <string>
#include <vector>

namespace legato::cli {

struct Picture {
  using Pixel = std::array<float, 4>;  ///< Red, green, blue and opacity, from 0 to 255.

  /// Reads PNG or JPEG, and turns it as its Exif data says.
  static Picture read(const std::string& path);

  /// Bilinear, and averaged where it shrinks. If it `crops`, the middle keeps its proportions.
  Picture resized(int new_width, int new_height, bool crops) const;

  int width = 0, height = 0;
  std::vector<Pixel> pixels;
};

}  // namespace legato::cli
