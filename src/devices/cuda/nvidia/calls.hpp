// What the files that call NVIDIA's runtime and libraries share.
#pragma once

#include <cuda_runtime_api.h>

#include "devices/cuda/gpu.hpp"

namespace legato::cuda {

inline void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or the next library in the process would take it for its own.
  fail("CUDA could not {}: {}", doing, cudaGetErrorString(status));
}

/// Owns a handle that `create` writes, and that `destroy` takes.
template <class Handle, class Status, class Create>
std::shared_ptr<Handle> owned(Status (*destroy)(Handle*), const Create& create) {
  Handle* handle = nullptr;
  create(&handle);
  return {handle, destroy};
}

/// What a queue lends to a library.
struct Loan {
  cudaStream_t stream;
  std::byte* workspace;
  std::size_t workspace_bytes;
  const Gpu* gpu;
};

cudaError_t launch_kernel(KernelId kernel, const void* params, const Memory& memory, cudaStream_t stream);

/// Each starts its library, and returns what prepares that one's steps.
std::function<Queue::Enqueue(const Gemm&, std::byte* scratch)> open_blas(const Loan& loan);
std::function<Queue::Enqueue(const Convolution&, std::byte* scratch)> open_dnn(const Loan& loan);

}  // namespace legato::cuda
