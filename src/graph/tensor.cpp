#include <bit>
#include <cmath>
#include <cstdlib>

#include "graph/allocation.hpp"
#include "graph/elements.hpp"

namespace legato {
namespace {

#ifdef __aarch64__
using Float16 = __fp16;  // GCC 12 has no _Float16 in C++ there.
#else
using Float16 = _Float16;
#endif

struct BFloat16 {
  std::uint16_t bits = 0;

  explicit BFloat16(double value) {
    const auto wide = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    const std::uint32_t to_nearest_even = 0x7fff + ((wide >> 16) & 1);
    bits = static_cast<std::uint16_t>((std::isnan(value) ? wide | 0x400000 : wide + to_nearest_even) >> 16);
  }
  explicit operator double() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }
};

/// Any byte but 0 is true, whatever a file or a caller left there.
struct Flag {
  std::uint8_t byte = 0;

  explicit Flag(double value) : byte(value != 0 ? 1 : 0) {}
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

template <class Visit>
void with_element_type(DType dtype, Visit&& visit) {
  switch (dtype) {
    case DType::f32: return visit(std::type_identity<float>());
    case DType::f64: return visit(std::type_identity<double>());
    case DType::f16: return visit(std::type_identity<Float16>());
    case DType::bf16: return visit(std::type_identity<BFloat16>());
    case DType::i8: return visit(std::type_identity<std::int8_t>());
    case DType::i16: return visit(std::type_identity<std::int16_t>());
    case DType::i32: return visit(std::type_identity<std::int32_t>());
    case DType::i64: return visit(std::type_identity<std::int64_t>());
    case DType::u8: return visit(std::type_identity<std::uint8_t>());
    case DType::u16: return visit(std::type_identity<std::uint16_t>());
    case DType::u32: return visit(std::type_identity<std::uint32_t>());
    case DType::u64: return visit(std::type_identity<std::uint64_t>());
    case DType::boolean: return visit(std::type_identity<Flag>());
  }
}

template <class To, class From>
To convert(From value) {
  if constexpr (std::is_integral_v<From> && std::is_arithmetic_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    // ONNX leaves values out of range open; C++ must not see them.
    const auto real = static_cast<double>(value);
    if (real >= 0x1p63 && real < 0x1p64) return static_cast<To>(static_cast<std::uint64_t>(real));
    return static_cast<To>(std::abs(real) < 0x1p63 ? static_cast<std::int64_t>(real) : INT64_MIN);
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

LEGATO_VECTORISED void widen_halves(const void* from, Index count, void* to) {
  for (Index i = 0; i < count; ++i) static_cast<float*>(to)[i] = static_cast<const Float16*>(from)[i];
}

LEGATO_VECTORISED void round_to_halves(const void* from, Index count, void* to) {
  for (Index i = 0; i < count; ++i)
    static_cast<Float16*>(to)[i] = static_cast<Float16>(static_cast<const float*>(from)[i]);
}

}  // namespace

std::size_t size_of(DType dtype) {
  constexpr std::array<std::uint8_t, 13> kSizes{4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return kSizes.at(static_cast<std::size_t>(dtype));
}

std::string_view name_of(DType dtype) {
  constexpr std::array kNames{"float32", "float64", "float16", "bfloat16", "int8",   "int16", "int32",
                              "int64",   "uint8",   "uint16",  "uint32",   "uint64", "bool"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

Index TensorView::size() const { return element_count(shape); }

void TensorView::require_size(std::size_t count) const {
  require(std::cmp_equal(count, size()), "the shape {} takes {} elements, not {}", shape, size(), count);
}

void TensorView::copy_to(void* elements) const {
  const auto* from = static_cast<const std::byte*>(data);
  auto* to = static_cast<std::byte*>(elements);
  if (strides.empty()) {
    std::copy_n(from, bytes(), to);
    return;
  }
  require(strides.size() == shape.size() && shape.size() <= kMaxRank + 1, "the strides {} do not fit {}", strides,
          *this);
  std::array<Index, kMaxRank + 1> dense{};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) dense.at(axis) = element_count(shape.subspan(axis + 1));
  copy_elements(dtype, shape, from, strides, to, dense);
}

Region::Region(const TensorView& whole, std::span<const Index> origin, std::span<const Index> shape)
    : dtype_(whole.dtype),
      shape_(shape.begin(), shape.end()),
      strides_(whole.strides.empty() ? dense_strides(whole.shape)
                                     : Extents(whole.strides.begin(), whole.strides.end())) {
  bool is_inside =
      origin.size() == whole.shape.size() && shape.size() == origin.size() && strides_.size() == origin.size();
  for (std::size_t axis = 0; is_inside && axis < origin.size(); ++axis)
    is_inside = origin[axis] >= 0 && shape[axis] >= 0 && shape[axis] <= whole.shape[axis] - origin[axis];
  require(is_inside, "a region of {} at {} is not inside {}", shape, origin, whole);
  data_ = static_cast<const std::byte*>(whole.data) + dot(origin, strides_) * static_cast<Index>(size_of(dtype_));
}

Region::operator TensorView() const {
  TensorView view(dtype_, shape_, data_);
  view.strides = strides_;
  return view;
}

std::string to_string(const TensorView& tensor) { return fmt::format("{}{}", tensor.dtype, tensor.shape); }

Tensor::Tensor(DType dtype, Extents shape) : dtype_(dtype), shape_(std::move(shape)) {
  auto* memory = static_cast<std::byte*>(std::calloc(std::max<std::size_t>(bytes(), 1), 1));
  require(memory != nullptr, "out of memory for {}", view());
  data_.reset(memory, std::free);
}

Tensor::Tensor(const TensorView& view) : Tensor(uninitialised(view.dtype, {view.shape.begin(), view.shape.end()})) {
  view.copy_to(data());
}

Tensor::Tensor(DType dtype, Extents shape, std::shared_ptr<std::byte> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {}

void Tensor::require_dtype(DType dtype) const { require(dtype == dtype_, "the tensor is {}, not {}", dtype_, dtype); }

Tensor Tensor::reshaped(Extents shape) const {
  require(element_count(shape) == size(), "cannot reshape {} to {}", shape_, shape);
  return {dtype_, std::move(shape), data_};
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result = uninitialised(dtype, shape_);
  const Index count = size();
  if (dtype_ == DType::f16 && dtype == DType::f32) widen_halves(data(), count, result.data());
  else if (dtype_ == DType::f32 && dtype == DType::f16) round_to_halves(data(), count, result.data());
  else
    with_element_type(dtype_, [&]<class From>(std::type_identity<From>) {
      with_element_type(dtype, [&]<class To>(std::type_identity<To>) {
        const auto* from = reinterpret_cast<const From*>(data());
        std::transform(from, from + count, reinterpret_cast<To*>(result.data()), convert<To, From>);
      });
    });
  return result;
}

}  // namespace legato
