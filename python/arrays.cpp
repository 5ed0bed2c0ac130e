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

/// The number that the package ml_dtypes registered its bfloat16 under.
int bfloat16_number() {
  try {
    const nb::object type = nb::module_::import_("ml_dtypes").attr("bfloat16");
    return nb::cast<int>(nb::module_::import_("numpy").attr("dtype")(type).attr("num"));
  } catch (const nb::python_error&) {
    throw Error("arrays of bfloat16 need the package ml_dtypes");
  }
}

int type_number(DType dtype) {
  return dtype == DType::bf16 ? bfloat16_number() : kTypeNumbers.at(static_cast<std::size_t>(dtype));
}

PyArrayObject* as_array(nb::handle object) { return reinterpret_cast<PyArrayObject*>(object.ptr()); }

std::optional<DType> dtype_of(PyArrayObject* array) {
  int number = PyArray_TYPE(array);
  if (PyTypeNum_ISUSERDEF(number) && std::string_view(PyArray_DESCR(array)->typeobj->tp_name) == "ml_dtypes.bfloat16")
    return DType::bf16;
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  const auto* found = std::ranges::find(kTypeNumbers, number);
  return found == kTypeNumbers.end() ? std::nullopt : std::optional(static_cast<DType>(found - kTypeNumbers.begin()));
}

/// Python's numbers as the wanted type, if that is of their kind or a more general one.
nb::object typed(nb::object numbers, DType wanted, std::string_view name) {
  PyArrayObject* array = as_array(numbers);
  const bool wants_reals = wanted <= DType::bf16;
  const bool are_whole = PyArray_ISINTEGER(array) && wanted != DType::boolean;
  if (!are_whole && !PyArray_ISBOOL(array) && !(wants_reals && PyArray_ISFLOAT(array)) && PyArray_SIZE(array) > 0)
    return numbers;
  nb::object result = numbers.attr("astype")(nb::steal(PyArray_TypeObjectFromType(type_number(wanted))));
  if (are_whole && !wants_reals && !result.attr("tolist")().equal(numbers.attr("tolist")()))
    throw Error("'" + std::string(name) + "' holds a number that does not fit " + std::string(name_of(wanted)));
  return result;
}

nb::object converted(nb::handle object, std::optional<DType> wanted, std::string_view name) {
  if (!PyArray_Check(object.ptr()) && nb::hasattr(object, "__dlpack__") && !nb::hasattr(object, "__array__"))
    return converted(nb::module_::import_("numpy").attr("from_dlpack")(object), wanted, name);
  const nb::object array =
      nb::steal(PyArray_CheckFromAny(object.ptr(), nullptr, 0, 0, NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED, nullptr));
  if (!array.is_valid())
    throw Error("'" + std::string(name) +
                "' is not an array: " + nb::str("{}").format(nb::python_error().value()).c_str());
  const bool is_untyped = PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()) || PyLong_Check(object.ptr()) ||
                          PyFloat_CheckExact(object.ptr());
  return is_untyped && wanted ? typed(array, *wanted, name) : array;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_numpy_array(nb::handle object) { return PyArray_Check(object.ptr()); }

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
