#include "gpu_arrays.hpp"

#include <algorithm>
#include <array>

namespace legato::python {
namespace {

using namespace nb::literals;

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  Code code = dtype == DType::boolean ? Code::Bool : dtype >= DType::u8 ? Code::UInt : Code::Int;
  if (dtype <= DType::bf16) code = dtype == DType::bf16 ? Code::Bfloat : Code::Float;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

bool is_dense(const nb::ndarray<nb::ro>& array) {
  Index expected = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0; expected *= array.shape_ptr()[axis])
    if (array.shape(axis) > 1 && array.stride(axis) != expected) return array.size() == 0;
  return true;
}

}  // namespace

bool is_on_gpu(nb::handle object) {
  return !is_numpy_array(object) && nb::hasattr(object, "__dlpack_device__") &&
         nb::cast<int>(nb::int_(object.attr("__dlpack_device__")()[0])) == nb::device::cuda::value;
}

GpuArray::GpuArray(nb::handle object, const Program& program, std::string_view name) {
  const auto refuse = [&](const std::string& why) { throw Error("'" + std::string(name) + "' " + why); };
  constexpr int kDefaultStream = 1;  // DLPack's number for it.
  const int gpu = nb::cast<int>(object.attr("__dlpack_device__")()[1]);
  if (gpu != program.gpu())
    refuse("is on GPU " + std::to_string(gpu) + ", where the program, on " + program.device() + ", is not");
  try {
    array_ = nb::cast<nb::ndarray<nb::ro>>(object.attr("__dlpack__")("stream"_a = kDefaultStream), false);
  } catch (const std::exception& error) {
    refuse(std::string("does not give its elements through DLPack: ") + error.what());
  }
  if (!is_dense(array_)) refuse("is on the GPU, where it must be contiguous");
  for (int number = 0; number <= static_cast<int>(DType::boolean); ++number) {
    view_ = {static_cast<DType>(number), {array_.shape_ptr(), array_.ndim()}, array_.data()};
    if (dlpack_type(view_.dtype) == array_.dtype()) return;
  }
  refuse("has elements of a type that is not supported");
}

std::pair<nb::object, void*> new_gpu_array(const Program& program, DType dtype, std::span<const Index> shape) {
  using Memory = std::shared_ptr<std::byte>;
  auto memory = std::make_unique<Memory>(program.allocate_on_gpu(TensorView(dtype, shape, nullptr).bytes()));
  void* data = memory->get();
  const nb::capsule owner(memory.release(), [](void* own) noexcept { delete static_cast<Memory*>(own); });
  const std::vector<std::size_t> extents(shape.begin(), shape.end());
  return {nb::ndarray<nb::array_api>(data, extents.size(), extents.data(), owner, nullptr, dlpack_type(dtype),
                                     nb::device::cuda::value, program.gpu().value())
              .cast(),
          data};
}

}  // namespace legato::python
