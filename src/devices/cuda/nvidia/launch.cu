// Runs the kernels' bodies on a GPU's blocks.
#include <cub/block/block_reduce.cuh>

#include "devices/cuda/kernels/chain.hpp"
#include "devices/cuda/kernels/products.hpp"
#include "devices/cuda/kernels/recurrent.hpp"
#include "devices/cuda/nvidia/calls.hpp"

namespace legato::cuda {
namespace {

struct Block {
  __device__ int index() const { return static_cast<int>(blockIdx.x); }
  __device__ std::byte* shared() const {
    extern __shared__ float4 words[];
    return reinterpret_cast<std::byte*>(words);
  }

  template <class Work>
  __device__ void each(int count, const Work& work) const {
    for (int i = static_cast<int>(threadIdx.x); i < count; i += kThreads) work(i);
    __syncthreads();
  }

  /// Every thread begins with `start`, so combining it again must change nothing.
  template <class T, class Combine, class Get>
  __device__ T reduce(int count, T start, const Combine& combine, const Get& get) const {
    for (int i = static_cast<int>(threadIdx.x); i < count; i += kThreads) start = combine(start, get(i));
    return across_threads(start, combine);
  }

 private:
  template <class T>
  struct Exchange {
    typename cub::BlockReduce<T, kThreads>::TempStorage storage;
    T total;

    static __device__ Exchange& shared() {
      __shared__ Exchange exchange;
      return exchange;
    }
  };

  template <class T, class Combine>
  static __device__ T across_threads(T own, const Combine& combine) {
    Exchange<T>& exchange = Exchange<T>::shared();
    const T total = cub::BlockReduce<T, kThreads>(exchange.storage).Reduce(own, combine);
    if (threadIdx.x == 0) exchange.total = total;
    __syncthreads();
    own = exchange.total;
    __syncthreads();
    return own;
  }
};

template <class Params>
__global__ void __launch_bounds__(kThreads)
    kernel(const __grid_constant__ Params params, const __grid_constant__ Memory memory) {
  run(params, memory, Block());
}

}  // namespace

cudaError_t launch_kernel(KernelId id, const void* params, const Memory& memory, cudaStream_t stream) {
  cudaError_t status = cudaSuccess;
  with_params(id, params, [&]<class Params>(const Params& own) {
    static_assert(sizeof own + sizeof memory <= 4096, "the limit on a kernel's arguments");
    const Launch launch = own.launch();
    const void* arguments[]{&own, &memory};
    status = cudaLaunchKernel(kernel<Params>, launch.blocks, kThreads, const_cast<void**>(arguments),
                              launch.shared_bytes, stream);
  });
  return status;
}

}  // namespace legato::cuda
