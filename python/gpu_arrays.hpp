// Arrays on a GPU, in and out through DLPack.
#pragma once

#include <nanobind/ndarray.h>

#include "arrays.hpp"

namespace legato::python {

/// Whether an object says that it is on one of NVIDIA's GPUs.
bool is_on_gpu(nb::handle object);

/// Borrows such an object's elements, once the default stream waits for whatever computes them.
class GpuArray {
 public:
  GpuArray(nb::handle object, const Program& program, std::string_view name);
  const TensorView& view() const { return view_; }

 private:
  nb::ndarray<nb::ro> array_;
  TensorView view_;
};

/// A fresh array on a program's GPU, and where its elements are.
std::pair<nb::object, void*> new_gpu_array(const Program& program, DType dtype, std::span<const Index> shape);

}  // namespace legato::python
