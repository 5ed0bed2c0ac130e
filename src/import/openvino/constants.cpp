#include "import/openvino/constants.hpp"

#include "graph/elements.hpp"
#include "graph/hash.hpp"
#include "graph/type.hpp"

namespace legato::openvino {
namespace {

/// Writers share bytes among equal constants only, which may be of several types. More could exhaust the memory.
constexpr Index kMostOverlap = 16;

struct Spelling {
  std::string_view element_type, precision;
  Precision meaning;
};

constexpr std::array<Spelling, 16> kSpellings{{
    {"f32", "fp32", {DType::f32, 32}},
    {"f64", "fp64", {DType::f64, 64}},
    {"f16", "fp16", {DType::f16, 16}},
    {"bf16", "bf16", {DType::bf16, 16}},
    {"i64", "i64", {DType::i64, 64}},
    {"i32", "i32", {DType::i32, 32}},
    {"i16", "i16", {DType::i16, 16}},
    {"i8", "i8", {DType::i8, 8}},
    {"i4", "i4", {DType::i8, 4}},
    {"u64", "u64", {DType::u64, 64}},
    {"u32", "u32", {DType::u32, 32}},
    {"u16", "u16", {DType::u16, 16}},
    {"u8", "u8", {DType::u8, 8}},
    {"u4", "u4", {DType::u8, 4}},
    {"u1", "bin", {DType::u8, 1}},
    {"boolean", "bool", {DType::boolean, 8}},
}};

Axis parse_axis(std::string_view text) {
  text = trimmed(text);
  const auto number = [](std::string_view digits) {
    Index size = 0;
    onnx::parse_attribute("shape", digits, size);
    require(size >= -1, "a shape has the size {}", size);
    return size;
  };
  if (text == "?") return {};
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos) return number(text) < 0 ? Axis() : Axis{number(text)};
  const Index least = dots == 0 ? 0 : number(text.substr(0, dots));
  const Index most = dots + 2 == text.size() ? -1 : number(text.substr(dots + 2));
  return least == most && most >= 0 ? Axis{most} : Axis();
}

Tensor unpacked(Tensor stored, Precision precision, Index count) {
  std::byte* bytes = stored.data();
  if (precision.bits >= 8 && precision.dtype != DType::boolean)
    return {precision.dtype, {count}, {std::make_shared<Tensor>(std::move(stored)), bytes}};
  Tensor tensor(precision.dtype, {count});
  for (Index i = 0; i < count; ++i) {
    int value = std::to_integer<int>(bytes[i * precision.bits / 8]);
    if (precision.bits == 1) value = (value >> (7 - i % 8)) & 1;
    else if (precision.bits == 4) value = (value >> (i % 2 * 4)) & 15;
    else value = value != 0 ? 1 : 0;
    tensor.data()[i] = static_cast<std::byte>(precision.dtype == DType::i8 && value >= 8 ? value - 16 : value);
  }
  return tensor;
}

/// The number of elements, unless that is more than `most`.
std::optional<Index> count_within(const Extents& shape, Index most) {
  if (contains(shape, 0)) return 0;
  Index count = 1;
  for (const Index size : shape)
    if (__builtin_mul_overflow(count, size, &count)) return {};
  return count <= most ? std::optional(count) : std::nullopt;
}

}  // namespace

std::optional<Precision> find_precision(std::string_view text) {
  const std::string word = onnx::lower_case(trimmed(text));
  for (const Spelling& spelling : kSpellings)
    if (word == spelling.element_type || word == spelling.precision) return spelling.meaning;
  return {};
}

bool is_open_precision(std::string_view text) {
  const std::string word = onnx::lower_case(trimmed(text));
  return word.empty() || word == "dynamic" || word == "undefined" || word == "unspecified" || word == "mixed";
}

std::optional<std::vector<Axis>> parse_shape(std::string_view text) {
  text = trimmed(text);
  if (text.starts_with('[') && text.ends_with(']')) text = trimmed(text.substr(1, text.size() - 2));
  if (text == "...") return {};
  std::vector<std::string> sizes;
  onnx::parse_attribute("shape", text, sizes);
  std::vector<Axis> axes(sizes.size());
  std::ranges::transform(sizes, axes.begin(), parse_axis);
  return axes;
}

std::vector<Axis> shape_of_port(Element port) {
  std::vector<Axis> axes;
  for (const Element dim : port.children("dim")) axes.push_back(parse_axis(dim.child_value()));
  return axes;
}

Extents fixed_shape(const std::optional<std::vector<Axis>>& shape) {
  if (!shape) fail("its rank must be known");
  Extents sizes;
  for (const Axis& axis : *shape) {
    if (!axis.size) fail("its shape must be fixed");
    sizes.push_back(*axis.size);
  }
  return sizes;
}

std::optional<op::Stored> WeightsFile::tensor(Element place, Precision precision, const std::optional<Extents>& shape,
                                              bool widens) {
  was_missed_ = !read_;
  if (was_missed_) return {};
  const auto offset = get_attribute<Index>(place, "offset");
  const auto stored = bytes(offset, get_attribute<Index>(place, "size"));
  const Index room = std::ssize(stored) * 8 / precision.bits;
  const auto count = shape ? count_within(*shape, room) : room;
  if (!count)
    fail("{} bytes are too few for the shape {} of {}-bit elements", stored.size(), shape.value_or(Extents()),
         precision.bits);
  const auto [copy, is_new] = copies_.try_emplace({offset, *count * precision.bits});
  if (is_new) {
    copied_bytes_ += *count * precision.bits / 8;
    require(copied_bytes_ <= kMostOverlap * (file_ ? file_->bytes.size() : 0),
            "the constants overlap, and together are over {} times as large as the .bin file", kMostOverlap);
    const Extents length{(*count * precision.bits + 7) / 8};
    const TensorView bits(DType::u8, length, stored.data());
    copy->second = *count > 0 && file_.value().file ? file_.value().file->constant_at(offset, bits) : Tensor(bits);
  }
  const Extents extents = shape.value_or(Extents{*count});
  const DType dtype = widens ? DType::f32 : precision.dtype;
  return op::Stored({dtype, {extents.begin(), extents.end()}}, [=, read = copy->second.read] {
    return unpacked(read(), precision, element_count(extents)).cast(dtype).reshaped(extents);
  });
}

std::span<const std::byte> WeightsFile::bytes(Index offset, Index size) {
  require(offset >= 0 && size >= 0, "its offset {} or its size {} is negative", offset, size);
  if (size == 0) return {};
  if (!file_) file_ = read_();
  const auto total = static_cast<Index>(file_->bytes.bytes());
  require(total > 0, "it needs the weights of the .bin file, which is empty or was not given");
  require(offset <= total && size <= total - offset,
          "its {} bytes at offset {} lie past the end of the .bin file, which has {}", size, offset, total);
  return {file_->bytes.data() + offset, static_cast<std::size_t>(size)};
}

std::uint64_t WeightsFile::fingerprint(std::uint64_t seed) const {
  return file_ ? hash_bytes({file_->bytes.data(), file_->bytes.bytes()}, seed) : seed;
}

}  // namespace legato::openvino
