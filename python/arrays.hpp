// NumPy arrays in and out, through NumPy's own C interface: a step can take less time than the
// buffer protocol or DLPack do.
#pragma once

#include <nanobind/nanobind.h>

#include <legato/legato.hpp>

namespace legato::python {

namespace nb = nanobind;

void import_numpy();
bool is_numpy_array(nb::handle object);

/// Anything that NumPy can make an array of, as dense elements in native byte order. It copies only
/// if it must.
class Array {
 public:
  /// `wanted` is the type for Python's own numbers and lists, which have none; `name` is for messages.
  Array(nb::handle object, std::optional<DType> wanted, std::string_view name);
  const TensorView& view() const { return view_; }

 private:
  nb::object array_;
  TensorView view_;
};

/// A fresh array, and where its elements are.
std::pair<nb::object, void*> new_array(DType dtype, std::span<const Index> shape);
nb::object to_array(const Tensor& tensor);

}  // namespace legato::python
