#include "npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "errors.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr auto type_codes = std::to_array<TypeCode>({
    {"f2", DType::f16},
    {"f4", DType::f32},
    {"f8", DType::f64},
    {"b1", DType::boolean},
    {"i1", DType::i8},
    {"i2", DType::i16},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"u1", DType::u8},
    {"u2", DType::u16},
    {"u4", DType::u32},
    {"u8", DType::u64},
});

struct Layout {
  DType dtype;
  Extents shape;
  bool big_endian;
  bool column_major;
};

std::string_view take(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) fail("the .npy header is cut short");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

/// Leaves the elements in `bytes` and returns the Python dictionary that describes them.
std::string_view take_header(std::string_view& bytes) {
  if (!bytes.starts_with(magic)) fail("not a .npy file");
  take(bytes, magic.size());
  const int version = static_cast<unsigned char>(take(bytes, 2)[0]);
  if (version < 1 || version > 3) fail(".npy version {} is unknown", version);
  const std::string_view length_bytes = take(bytes, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return take(bytes, length);
}

/// The rest of the header from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail("the .npy header has no '{}'", key);
  return trimmed(header.substr(colon + 1));
}

/// What lies between the first character of `text` and the next `close`.
std::string_view enclosed(std::string_view text, char close) {
  const std::size_t end = text.find(close, 1);
  if (end == std::string_view::npos) fail("the .npy header is damaged");
  return text.substr(1, end - 1);
}

Layout parse_header(std::string_view header) {
  const std::string_view descr = value_of(header, "descr");
  if (!descr.starts_with('\'') && !descr.starts_with('"')) fail("holds records, not plain numbers");
  const std::string_view type = enclosed(descr, descr.front());
  const auto known =
      std::ranges::find(type_codes, type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0), &TypeCode::code);
  if (known == type_codes.end()) fail("NumPy type {:?} is not a real number, an integer or a boolean", type);

  const std::string_view order = value_of(header, "fortran_order");
  const std::string_view tuple = value_of(header, "shape");
  const std::optional<Extents> shape = parse_extents(enclosed(tuple, ')'));
  const bool column_major = order.starts_with("True");
  if (!shape || !tuple.starts_with('(') || !(column_major || order.starts_with("False"))) {
    fail("the .npy header is damaged");
  }
  return {known->dtype, *shape, type.starts_with('>'), column_major};
}

std::size_t bytes_needed(const Layout& layout) {
  auto bytes = static_cast<Index>(size_of(layout.dtype));
  for (const Index size : layout.shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) {
      fail("the shape [{}] is impossible", fmt::join(layout.shape, ", "));
    }
  }
  return static_cast<std::size_t>(bytes);
}

/// Walks the column-major elements in order while an odometer finds their row-major places.
void copy_transposed(std::string_view from, Tensor& to) {
  const Extents& shape = to.shape();
  const std::size_t width = size_of(to.dtype());
  Extents strides(shape.size(), static_cast<Index>(width));
  for (std::size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];

  Extents index(shape.size());
  Index place = 0;
  for (; !from.empty(); from.remove_prefix(width)) {
    std::memcpy(to.data() + place, from.data(), width);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      place += strides[axis];
      if (++index[axis] < shape[axis]) break;
      place -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
}

Tensor decode(std::string_view bytes) {
  const Layout layout = parse_header(take_header(bytes));
  const std::size_t needed = bytes_needed(layout);
  if (bytes.size() != needed) fail("the header promises {} bytes of data, but {} follow", needed, bytes.size());

  Tensor tensor(layout.dtype, layout.shape);
  if (needed == 0) return tensor;
  if (layout.column_major) copy_transposed(bytes, tensor);
  else std::memcpy(tensor.data(), bytes.data(), needed);

  const std::span elements(tensor.data(), needed);
  if (layout.big_endian) {
    const std::size_t width = size_of(layout.dtype);
    for (std::size_t at = 0; at < needed; at += width) std::ranges::reverse(elements.subspan(at, width));
  }
  if (layout.dtype == DType::boolean) {
    // NumPy takes any other byte for true; in C++ it is undefined.
    for (std::byte& element : elements) element = std::min(element, std::byte{1});
  }
  return tensor;
}

}  // namespace

Tensor decode_npy(std::string_view bytes, std::string_view origin) {
  try {
    return decode(bytes);
  } catch (const Error& error) {
    fail("{}: {}", origin, error.what());
  }
}

std::string encode_npy(const Tensor& tensor) {
  const Tensor stored = tensor.dtype() == DType::bf16 ? tensor.cast(DType::f32) : tensor;
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{})}}",
                                   std::ranges::find(type_codes, stored.dtype(), &TypeCode::dtype)->code,
                                   fmt::join(stored.shape(), ", "), stored.shape().size() == 1 ? "," : "");
  // The elements start at a multiple of 64, after the magic, the version, the length and a newline.
  header.append(63 - (magic.size() + 4 + header.size()) % 64, ' ').push_back('\n');

  std::string bytes(magic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  bytes += header;
  bytes += std::string_view(reinterpret_cast<const char*>(stored.data()), stored.bytes());
  return bytes;
}

}  // namespace legato::cli
