// Steps for NVIDIA's libraries, in those libraries' own terms. Their operands are scratch or constant.
#pragma once

#include "devices/cuda/kernels/params.hpp"

namespace legato::cuda {

/// d = a b + bias + c, and then perhaps a ReLU, with column-major matrices: d is m x n, and the bias has m elements.
struct Gemm {
  static constexpr KernelId id = KernelId::gemm;
  struct Matrix {
    Address address;
    bool is_transposed = false;
    Index leading = 0, batch_stride = 0;
  };
  DType dtype;
  bool allows_tf32, has_relu;
  Index m, n, k, batch;
  Matrix a, b, d;
  std::optional<Address> c, bias;  ///< The first lies as d does.
  ProductParams fallback;          ///< For when the library has no algorithm.
};

/// y = x * w + bias + z, and then perhaps a ReLU. Images are dense NHWC, and filters KRSC.
struct Convolution {
  static constexpr KernelId id = KernelId::convolution;
  using Pair = std::array<int, 2>;
  DType dtype;
  bool allows_tf32, has_relu;
  int images, channels, filters, groups;
  Pair input, taps, output, padding, stride, dilation;
  Address x, w, y, bias;
  std::optional<Address> z;
  WindowParams fallback;
};

inline std::byte* resolve(Address address, std::byte* scratch) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a constant's offset is its address
  return address.region == Regions::scratch ? scratch + address.offset : reinterpret_cast<std::byte*>(address.offset);
}

}  // namespace legato::cuda
