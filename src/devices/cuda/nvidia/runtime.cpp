// A GPU through the CUDA runtime.
#include "devices/cuda/nvidia/calls.hpp"

namespace legato::cuda {
namespace {

/// Makes a GPU the thread's for a while.
class Current {
 public:
  explicit Current(int number) {
    check(cudaGetDevice(&before_), "find the current GPU");
    check(cudaSetDevice(number), "use the GPU");
    has_changed_ = number != before_;
  }
  ~Current() {
    if (has_changed_) cudaSetDevice(before_);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

 private:
  int before_ = 0;
  bool has_changed_ = false;
};

class StreamQueue final : public Queue {
 public:
  explicit StreamQueue(const Gpu& gpu) : gpu_(gpu) {
    // A stream that blocks the default one could not record while another thread uses that.
    stream_ = owned(cudaStreamDestroy,
                    [](auto* made) { check(cudaStreamCreateWithFlags(made, cudaStreamNonBlocking), "make a stream"); });
    event_ = owned(cudaEventDestroy,
                   [](auto* made) { check(cudaEventCreateWithFlags(made, cudaEventDisableTiming), "make an event"); });
  }

  void with_gpu(const std::function<void()>& use) override {
    const Current current(gpu_.number());
    use();
  }
  void copy(void* to, const void* from, Index bytes) override {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_.get()), "copy");
  }
  void launch(KernelId kernel, const void* params, const Memory& memory) override {
    check(launch_kernel(kernel, params, memory, stream_.get()), "launch a kernel");
  }
  void call_host(const std::function<void()>& work) override {
    const auto call = [](void* function) { (*static_cast<const std::function<void()>*>(function))(); };
    check(cudaLaunchHostFunc(stream_.get(), call, const_cast<std::function<void()>*>(&work)), "call the host");
  }
  Enqueue prepare(const Gemm& gemm, std::byte* scratch) override {
    if (!blas_) blas_ = open_blas(loan());
    return blas_(gemm, scratch);
  }
  Enqueue prepare(const Convolution& convolution, std::byte* scratch) override {
    if (!dnn_) dnn_ = open_dnn(loan());
    return dnn_(convolution, scratch);
  }

  Enqueue record(const Enqueue& enqueue) override {
    check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed), "record a graph");
    std::exception_ptr failure;
    try {
      enqueue();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaError_t status = cudaSuccess;
    const auto graph = owned(cudaGraphDestroy, [&](auto* made) { status = cudaStreamEndCapture(stream_.get(), made); });
    if (failure) std::rethrow_exception(failure);
    check(status, "record a graph");
    const auto runnable = owned(cudaGraphExecDestroy, [&](auto* made) {
      check(cudaGraphInstantiateWithFlags(made, graph.get(), 0), "build a graph");
    });
    return [runnable, stream = stream_] { check(cudaGraphLaunch(runnable.get(), stream.get()), "launch a graph"); };
  }

  void follow_default_stream() override {
    check(cudaEventRecord(event_.get(), cudaStreamLegacy), "mark the default stream");
    check(cudaStreamWaitEvent(stream_.get(), event_.get()), "wait for the default stream");
  }
  void finish() override { check(cudaStreamSynchronize(stream_.get()), "finish a run"); }

 private:
  Loan loan() {
    constexpr Index kWorkspaceBytes = Index{32} << 20;  // What cuBLAS asks for on Hopper.
    if (!workspace_) workspace_ = gpu_.allocate(kWorkspaceBytes);
    return {stream_.get(), workspace_.get(), kWorkspaceBytes, &gpu_};
  }

  const Gpu& gpu_;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUevent_st> event_;
  std::shared_ptr<std::byte> workspace_;
  decltype(open_blas({})) blas_;
  decltype(open_dnn({})) dnn_;
};

/// Memory comes and goes in the order of the default stream, in which callers may still be reading an output.
class NvidiaGpu final : public Gpu {
 public:
  explicit NvidiaGpu(int number) : number_(number) {
    const Current current(number);
    cudaMemPoolProps properties{.allocType = cudaMemAllocationTypePinned};
    properties.location = {cudaMemLocationTypeDevice, number};
    pool_ = owned(cudaMemPoolDestroy,
                  [&](auto* made) { check(cudaMemPoolCreate(made, &properties), "make a pool of memory"); });
    std::uint64_t kept_bytes = std::uint64_t{256} << 20;  // By default, each wait gives back all that is free.
    check(cudaMemPoolSetAttribute(pool_.get(), cudaMemPoolAttrReleaseThreshold, &kept_bytes),
          "set up a pool of memory");
  }

  int number() const override { return number_; }
  std::string name() const override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, number_), "describe the GPU");
    return properties.name;
  }

  std::shared_ptr<std::byte> allocate(Index bytes) const override {
    const Current current(number_);
    void* address = nullptr;
    const cudaError_t status =
        cudaMallocFromPoolAsync(&address, std::max<Index>(bytes, 1), pool_.get(), cudaStreamLegacy);
    if (status != cudaSuccess) check(status, fmt::format("allocate {} bytes", bytes));
    std::shared_ptr<std::byte> memory(
        static_cast<std::byte*>(address), [pool = pool_, number = number_](std::byte* own) {
          try {
            const Current owner(number);
            cudaFreeAsync(own, cudaStreamLegacy);
          } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the process is ending, and the runtime has gone
          }
        });
    check(cudaStreamSynchronize(cudaStreamLegacy), "allocate");
    return memory;
  }
  std::shared_ptr<std::byte> allocate_pinned(Index bytes) const override {
    const Current current(number_);
    void* address = nullptr;
    check(cudaHostAlloc(&address, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
          fmt::format("pin {} bytes", bytes));
    return {static_cast<std::byte*>(address), cudaFreeHost};
  }

  bool holds(const void* address) const override {
    if (address == nullptr) return false;
    const Current current(number_);
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "tell where an array is");
    require(attributes.type != cudaMemoryTypeDevice || attributes.device == number_,
            "an array is on GPU {}, but the program is on GPU {}", attributes.device, number_);
    return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
  }
  void copy(void* to, const void* from, Index bytes) const override {
    if (bytes == 0) return;
    const Current current(number_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamLegacy), "copy");
    check(cudaStreamSynchronize(cudaStreamLegacy), "copy");
  }

  std::unique_ptr<Queue> new_queue() const override {
    const Current current(number_);
    return std::make_unique<StreamQueue>(*this);
  }

 private:
  int number_;
  std::shared_ptr<CUmemPoolHandle_st> pool_;
};

}  // namespace

std::shared_ptr<const Gpu> open_gpu(int number) {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for its driver");
  require(driver > 0, "device 'cuda' needs NVIDIA's driver, and this machine has none");
  int count = 0;
  check(cudaGetDeviceCount(&count), "find a GPU");
  require(number < count, "there is no GPU {}; this machine has {}", number, count);
  return std::make_shared<NvidiaGpu>(number);
}

}  // namespace legato::cuda
