// Element types, tensors and the error type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)
namespace legato {

/// Every failure. The message names the file, node or tensor, and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Index = std::int64_t;
using Extents = std::vector<Index>;

enum class DType : std::uint8_t { f32, f64, f16, bf16, i8, i16, i32, i64, u8, u16, u32, u64, boolean };

/// Bytes per element.
std::size_t size_of(DType dtype);

/// NumPy's name for the type, such as "float32".
std::string_view name_of(DType dtype);

template <class T>
consteval DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::f32;
  else if constexpr (std::is_same_v<T, double>) return DType::f64;
  else if constexpr (std::is_same_v<T, std::int8_t>) return DType::i8;
  else if constexpr (std::is_same_v<T, std::int16_t>) return DType::i16;
  else if constexpr (std::is_same_v<T, std::int32_t>) return DType::i32;
  else if constexpr (std::is_same_v<T, std::int64_t>) return DType::i64;
  else if constexpr (std::is_same_v<T, std::uint8_t>) return DType::u8;
  else if constexpr (std::is_same_v<T, std::uint16_t>) return DType::u16;
  else if constexpr (std::is_same_v<T, std::uint32_t>) return DType::u32;
  else if constexpr (std::is_same_v<T, std::uint64_t>) return DType::u64;
  else if constexpr (std::is_same_v<T, bool>) return DType::boolean;
  else static_assert(sizeof(T) == 0, "not an element type");
}

/// Elements that someone else owns, as are the shape and any strides.
struct TensorView {
  DType dtype = DType::f32;
  std::span<const Index> shape;
  const void* data = nullptr;
  std::span<const Index> strides{};  ///< In elements. With none, they are dense and in row-major order.

  TensorView() = default;
  TensorView(DType type, std::span<const Index> extents, const void* elements)
      : dtype(type), shape(extents), data(elements) {}

  /// Throws unless `values` holds exactly the elements of `extents`.
  template <class Values, class T = std::remove_cvref_t<decltype(*std::data(std::declval<Values>()))>>
  TensorView(const Values& values, std::span<const Index> extents)
      : TensorView(dtype_of<T>(), extents, std::data(values)) {
    require_size(std::size(values));
  }

  /// The number of elements.
  Index size() const;
  std::size_t bytes() const { return static_cast<std::size_t>(size()) * size_of(dtype); }

  /// Writes them out densely.
  void copy_to(void* elements) const;

 private:
  void require_size(std::size_t count) const;
};

/// A box within a tensor, such as a part of a larger image. It holds what its view needs.
class Region {
 public:
  /// Throws unless the box lies inside the tensor.
  Region(const TensorView& whole, std::span<const Index> origin, std::span<const Index> shape);
  operator TensorView() const;  // NOLINT(google-explicit-constructor)

 private:
  DType dtype_;
  Extents shape_, strides_;
  const void* data_;
};

/// Room for one output in the caller's memory.
struct OutputBuffer {
  DType dtype = DType::f32;
  void* data = nullptr;
  std::size_t size = 0;  ///< In elements.

  OutputBuffer(DType type, void* elements, std::size_t count) : dtype(type), data(elements), size(count) {}

  template <class Values, class T = std::remove_reference_t<decltype(*std::data(std::declval<Values&>()))>>
  OutputBuffer(Values& values)  // NOLINT(google-explicit-constructor): a vector or array is a buffer
      : OutputBuffer(dtype_of<T>(), std::data(values), std::size(values)) {}
};

/// Dense row-major elements. Copies of a tensor share them.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;
  /// Zeros.
  Tensor(DType dtype, Extents shape);
  /// A copy of the viewed elements.
  explicit Tensor(const TensorView& view);
  /// Elements that `data` keeps alive.
  Tensor(DType dtype, Extents shape, std::shared_ptr<std::byte> data);

  template <class T>
  static Tensor of(const std::vector<T>& values, const Extents& shape) {
    return Tensor(TensorView(values, shape));
  }
  template <class T>
  static Tensor scalar(T value) {
    return Tensor(TensorView(dtype_of<T>(), {}, &value));
  }

  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  Index size() const { return view().size(); }
  std::size_t bytes() const { return view().bytes(); }
  std::byte* data() { return data_.get(); }
  const std::byte* data() const { return data_.get(); }

  /// The elements. Throws unless they are of type `T`.
  template <class T>
  std::span<T> as() {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<T*>(data()), static_cast<std::size_t>(size())};
  }
  template <class T>
  std::span<const T> as() const {
    require_dtype(dtype_of<T>());
    return {reinterpret_cast<const T*>(data()), static_cast<std::size_t>(size())};
  }

  /// The same elements under another shape of the same size.
  Tensor reshaped(Extents shape) const;
  /// The values in another element type, converted as ONNX's Cast does.
  Tensor cast(DType dtype) const;

  TensorView view() const { return {dtype_, shape_, data()}; }
  operator TensorView() const { return view(); }  // NOLINT(google-explicit-constructor)

 private:
  void require_dtype(DType dtype) const;

  DType dtype_ = DType::f32;
  Extents shape_{0};
  std::shared_ptr<std::byte> data_;
};

/// A type and shape for messages, such as "float32[1, 576]".
std::string to_string(const TensorView& tensor);

}  // namespace legato
#pragma GCC visibility pop
