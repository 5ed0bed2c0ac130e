#include "picture.hpp"

#include <stb_image.h>
#include <stb_image_resize.h>
#include <zlib.h>

#include <climits>
#include <memory>

#include "errors.hpp"
#include "files.hpp"

namespace legato::cli {
namespace {

using namespace std::string_view_literals;

constexpr Index most_pixels = Index{1} << 27;

/// Past the end, it gives what there is.
std::uint32_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool is_big_endian = true) {
  std::uint32_t number = 0;
  for (std::size_t i = 0; const unsigned char byte : bytes.substr(std::min(at, bytes.size()), size))
    number |= std::uint32_t{byte} << 8 * (is_big_endian ? size - ++i : i++);
  return number;
}

/// Each is its type, its data and its checksum. Any other file has none.
std::vector<std::string_view> png_chunks(std::string_view file) {
  std::vector<std::string_view> chunks;
  for (std::size_t at = 8; file.starts_with("\x89PNG") && at + 12 <= file.size(); at += 4 + chunks.back().size()) {
    chunks.push_back(file.substr(at + 4, 8 + std::size_t{number_at(file, at, 4)}));
    if (chunks.back().starts_with("IEND")) break;
  }
  return chunks;
}

/// stb does not check that.
bool is_intact(std::string_view chunk) {
  const std::size_t size = chunk.size() - 4;
  return crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), size) == number_at(chunk, size, 4);
}

/// The TIFF structure in a PNG's eXIf chunk or a JPEG's APP1 segment.
std::string_view exif_of(std::string_view file) {
  for (const std::string_view chunk : png_chunks(file))
    if (chunk.starts_with("eXIf")) return chunk.substr(4);
  constexpr char scan = '\xda';
  constexpr char fill = '\xff';
  for (std::size_t at = 2; file.starts_with("\xff\xd8") && at + 10 < file.size() && file[at + 1] != scan;
       at += file[at + 1] == fill ? 1 : 2 + number_at(file, at + 2, 2))
    if (file[at + 1] == '\xe1' && file.substr(at + 4, 6) == "Exif\0\0"sv) return file.substr(at + 10);
  return {};
}

/// From 1, upright, to 8.
std::uint32_t orientation_of(std::string_view tiff) {
  constexpr std::uint32_t orientation_tag = 0x112;
  const auto number = [&](std::size_t at, std::size_t size) {
    return number_at(tiff, at, size, tiff.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + 12 * i;
    if (const auto value = number(entry + 8, 2); number(entry, 2) == orientation_tag && value >= 1 && value <= 8)
      return value;
  }
  return 1;
}

}  // namespace

Picture Picture::read(const std::string& path) {
  const std::string file = read_file(path);
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  const auto size = static_cast<int>(std::min<std::size_t>(file.size(), INT_MAX));
  int columns = 0;
  int rows = 0;
  if (stbi_info_from_memory(bytes, size, &columns, &rows, nullptr) != 0 && Index{columns} * rows > most_pixels)
    fail("{}: {} x {} pixels are more than the limit of {}", path, columns, rows, most_pixels);
  const std::unique_ptr<stbi_us, decltype(&stbi_image_free)> levels(
      stbi_load_16_from_memory(bytes, size, &columns, &rows, nullptr, 4), stbi_image_free);
  if (!levels) fail("{}: cannot be read as PNG or JPEG: {}", path, stbi_failure_reason());
  for (const std::string_view chunk : png_chunks(file))  // A small first letter marks one that readers may skip.
    if (chunk[0] < 'a' && !is_intact(chunk)) fail("{} is damaged: a chunk's checksum is wrong", path);

  const std::uint32_t orientation = orientation_of(exif_of(file));
  const bool is_transposed = orientation > 4;
  const bool flips_x = orientation % 4 > 1;
  const bool flips_y = (orientation - 1) % 4 > 1;
  Picture picture{is_transposed ? rows : columns, is_transposed ? columns : rows};
  picture.pixels.resize(Index{rows} * columns);
  const stbi_us* next = levels.get();
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const Index x = is_transposed ? row : column;
      const Index y = is_transposed ? column : row;
      const Index at = (flips_y ? picture.height - 1 - y : y) * picture.width + (flips_x ? picture.width - 1 - x : x);
      for (float& value : picture.pixels[at]) value = static_cast<float>(*next++) / 257;
    }
  }
  return picture;
}

Picture Picture::resized(int new_width, int new_height, bool crops) const {
  if (Index{new_width} * new_height > most_pixels)
    fail("{} x {} pixels are more than the limit of {}", new_width, new_height, most_pixels);
  const double widening = static_cast<double>(new_width) * height / new_height / width;
  const auto margin = [&](double kept) { return crops && kept < 1 ? static_cast<float>(1 - kept) / 2 : 0; };
  const float side = margin(widening);
  const float top = margin(1 / widening);
  Picture result{new_width, new_height, std::vector<Pixel>(Index{new_width} * new_height)};
  if (stbir_resize_region(pixels.data(), width, height, 0, result.pixels.data(), new_width, new_height, 0,
                          STBIR_TYPE_FLOAT, 4, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP, STBIR_EDGE_CLAMP,
                          STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr, side, top,
                          1 - side, 1 - top) == 0)
    throw std::bad_alloc();
  return result;
}

}  // namespace legato::cli
