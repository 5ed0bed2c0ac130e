// All that the device asks of a GPU. nvidia/ answers with the CUDA runtime, and the tests with an emulation.
#pragma once

#include "devices/cuda/library.hpp"
#include "runtime/device.hpp"

namespace legato::cuda {

/// Work that is done in order, some time before `finish` returns. One thread uses a queue at a time.
class Queue {
 public:
  /// Puts some work in the queue that made it.
  using Enqueue = std::function<void()>;

  virtual ~Queue() = default;

  /// Makes the GPU the calling thread's, while `use` calls the other members.
  virtual void with_gpu(const std::function<void()>& use) = 0;
  /// Between any two of the GPU's and pinned memory.
  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void launch(KernelId kernel, const void* params, const Memory& memory) = 0;
  /// `work` must outlive the queue's use of it, and neither throw nor call the GPU.
  virtual void call_host(const std::function<void()>& work) = 0;
  /// These may write the step's result at once, and return nothing if the library has no algorithm.
  virtual Enqueue prepare(const Gemm& gemm, std::byte* scratch) = 0;
  virtual Enqueue prepare(const Convolution& convolution, std::byte* scratch) = 0;
  /// Makes one graph of all that `enqueue` puts in the queue, without running it.
  virtual Enqueue record(const Enqueue& enqueue) = 0;
  /// Lets later work wait for what callers have put in the default stream.
  virtual void follow_default_stream() = 0;
  virtual void finish() = 0;
};

class Gpu : public DeviceMemory {
 public:
  virtual std::string name() const = 0;
  /// Host memory that copies need not stage, and that kernels can reach.
  virtual std::shared_ptr<std::byte> allocate_pinned(Index bytes) const = 0;
  virtual std::unique_ptr<Queue> new_queue() const = 0;
};

/// Calls `visit` with the parameters of one of our own kernels.
template <class Visit>
void with_params(KernelId kernel, const void* params, const Visit& visit) {
  switch (kernel) {
    case KernelId::chain: return visit(*static_cast<const ChainParams*>(params));
    case KernelId::gather: return visit(*static_cast<const GatherParams*>(params));
    case KernelId::lines: return visit(*static_cast<const LinesParams*>(params));
    case KernelId::product: return visit(*static_cast<const ProductParams*>(params));
    case KernelId::windows: return visit(*static_cast<const WindowParams*>(params));
    case KernelId::recurrent: return visit(*static_cast<const RecurrentParams*>(params));
    default: fail("internal error: step {} is a library's", static_cast<int>(kernel));
  }
}

/// Throws unless the machine has that GPU. Each plug-in that holds the device defines it.
std::shared_ptr<const Gpu> open_gpu(int number);

}  // namespace legato::cuda
