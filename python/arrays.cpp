#include "arrays.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

namespace legato::python {
namespace {

static_assert(std::is_same_v<npy_intp, Index>);

/// NumPy's number for each DType. It has no bfloat16.
constexpr std::array<int, 13> kTypeNumbers{NPY_FLOAT32, NPY_FLOAT64, NPY_FLOAT16, NPY_NOTYPE, NPY_INT8,
                                           NPY_INT16,   NPY_INT32,   NPY_INT64,   NPY_UINT8,  NPY_UINT16,
                                           NPY_UINT32,  NPY_UINT64,  NPY_BOOL};

int type_number(DType dtype) {
  if (dtype == DType::bf16) throw Error("NumPy has no bfloat16");
  return kTypeNumbers.at(static_cast<std::size_t>(dtype));
}

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

std::optional<DType> dtype_of(PyArrayObject* array) {
  int number = PyArray_TYPE(array);
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  const auto* found = std::ranges::find(kTypeNumbers, number);
  return found == kTypeNumbers.end() ? std::nullopt : std::optional(static_cast<DType>(found - kTypeNumbers.begin()));
}

nb::object converted(nb::handle object, std::optional<DType> wanted, std::string_view name) {
  const auto convert = [&](PyArray_Descr* type) {
    PyObject* array =
        PyArray_CheckFromAny(object.ptr(), type, 0, 0, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, nullptr);
    if (array == nullptr)
      throw Error("'" + std::string(name) +
                  "' is not an array: " + nb::str("{}").format(nb::python_error().value()).c_str());
    return nb::steal(array);
  };
  nb::object array = convert(nullptr);
  const bool is_untyped = PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()) || PyLong_Check(object.ptr()) ||
                          PyFloat_CheckExact(object.ptr());
  if (!is_untyped || !wanted) return array;
  const nb::object type = nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(type_number(*wanted))));
  const bool is_integer = PyArray_ISINTEGER(as_array(array)) && PyTypeNum_ISINTEGER(type_number(*wanted));
  auto* description = reinterpret_cast<PyArray_Descr*>(type.ptr());
  if (!is_integer && !PyArray_CanCastArrayTo(as_array(array), description, NPY_SAME_KIND_CASTING)) return array;
  type.inc_ref();
  return convert(description);
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

Array::Array(nb::handle object, std::optional<DType> wanted, std::string_view name)
    : array_(PyArray_Check(object.ptr()) && PyArray_ISCARRAY_RO(as_array(object)) ? nb::borrow(object)
                                                                                  : converted(object, wanted, name)) {
  PyArrayObject* array = as_array(array_);
  const auto dtype = dtype_of(array);
  if (!dtype)
    throw Error("'" + std::string(name) + "' has elements of type " + nb::str("{.dtype}").format(array_).c_str() +
                ", which is not supported");
  view_ = {*dtype, {PyArray_DIMS(array), static_cast<std::size_t>(PyArray_NDIM(array))}, PyArray_DATA(array)};
}

std::pair<nb::object, void*> new_array(DType dtype, std::span<const Index> shape) {
  PyObject* array = PyArray_SimpleNew(static_cast<int>(shape.size()), shape.data(), type_number(dtype));
  if (array == nullptr) throw Error(nb::str("out of memory: {}").format(nb::python_error().value()).c_str());
  return {nb::steal(array), PyArray_DATA(as_array(array))};
}

nb::object to_array(const Tensor& tensor) {
  auto [array, data] = new_array(tensor.dtype(), tensor.shape());
  std::copy_n(tensor.data(), tensor.bytes(), static_cast<std::byte*>(data));
  return array;
}

}  // namespace legato::python
