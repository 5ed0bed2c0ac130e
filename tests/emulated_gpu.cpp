// The GPU of the plug-in `emulated_cuda`, which runs all of the cuda device but nvidia/ on the host. It is strict where
// a real one is: the host faults on its addresses, fresh memory holds NaN, and nothing runs before `finish`. The
// libraries' steps follow their manuals' formulas, and share no code with the kernels that stand in for them.
#include <atomic>
#include <cstring>

#include "devices/cuda/gpu.hpp"
#include "devices/cuda/kernels/chain.hpp"
#include "devices/cuda/kernels/products.hpp"
#include "devices/cuda/kernels/recurrent.hpp"

namespace legato::cuda {
namespace {

constexpr int kPoison = 0xff;

std::atomic<Index> last_graph_nodes;

bool is_emulated(const void* address) { return reachable(address) != address; }

struct Block : Serial {
  int number;
  std::byte* own;

  int index() const { return number; }
  std::byte* shared() const { return own; }
};

template <class Params>
void run_grid(const Params& params, const Memory& memory) {
  const Launch launch = params.launch();
  if (launch.blocks < 1 || launch.shared_bytes > ChainParams::kMaxSharedBytes) std::abort();
  std::vector<Pack<float, kPack>> shared(launch.shared_bytes / sizeof(Pack<float, kPack>) + 1);
  for (int number = launch.blocks - 1; number >= 0; --number) {
    std::memset(shared.data(), kPoison, launch.shared_bytes);
    run(params, memory, Block{{}, number, reinterpret_cast<std::byte*>(shared.data())});
  }
}

/// The elements of a library's operand.
class Array {
 public:
  Array(Address address, DType dtype, std::byte* scratch) : data_(resolve(address, scratch)), dtype_(dtype) {
    require(address.region <= Regions::scratch && is_emulated(data_), "a library's operand is not on the GPU");
  }
  double operator[](Index i) const {
    double value = 0;
    with_type<float>(dtype_, [&]<class T>(T) { value = convert<double>(reinterpret_cast<T*>(reachable(data_))[i]); });
    return value;
  }
  void set(Index i, double value, bool has_relu) const {
    with_type<float>(dtype_, [&]<class T>(T) {
      reinterpret_cast<T*>(reachable(data_))[i] = convert<T>(has_relu && value < 0 ? 0 : value);
    });
  }

 private:
  std::byte* data_;
  DType dtype_;
};

void multiply(const Gemm& gemm, std::byte* scratch) {
  const auto array = [&](Address address) { return Array(address, gemm.dtype, scratch); };
  const auto place = [](const Gemm::Matrix& matrix, Index batch, Index row, Index column) {
    return batch * matrix.batch_stride +
           (matrix.is_transposed ? row * matrix.leading + column : column * matrix.leading + row);
  };
  const Array a = array(gemm.a.address);
  const Array b = array(gemm.b.address);
  for_each_index(std::array{gemm.batch, gemm.n, gemm.m}, [&](const Extents& index) {
    const auto [batch, column, row] = std::tie(index[0], index[1], index[2]);
    const Index to = place(gemm.d, batch, row, column);
    double sum = (gemm.c ? array(*gemm.c)[to] : 0) + (gemm.bias ? array(*gemm.bias)[row] : 0);
    for (Index k = 0; k < gemm.k; ++k) sum += a[place(gemm.a, batch, row, k)] * b[place(gemm.b, batch, k, column)];
    array(gemm.d.address).set(to, sum, gemm.has_relu);
  });
}

void convolve(const Convolution& call, std::byte* scratch) {
  const auto array = [&](Address address) { return Array(address, call.dtype, scratch); };
  const Array x = array(call.x);
  const Array w = array(call.w);
  const Index depth = call.channels / call.groups;
  Index to = 0;
  for_each_index(Extents{call.images, call.output[0], call.output[1], call.filters}, [&](const Extents& index) {
    const Index filter = index[3];
    double sum = (call.z ? array(*call.z)[to] : 0) + array(call.bias)[filter];
    for (Index tap = 0; tap < Index{call.taps[0]} * call.taps[1]; ++tap) {
      const Index row = index[1] * call.stride[0] + tap / call.taps[1] * call.dilation[0] - call.padding[0];
      const Index column = index[2] * call.stride[1] + tap % call.taps[1] * call.dilation[1] - call.padding[1];
      if (row < 0 || row >= call.input[0] || column < 0 || column >= call.input[1]) continue;
      const Index pixel = ((index[0] * call.input[0] + row) * call.input[1] + column) * call.channels;
      const Index first = pixel + filter / (call.filters / call.groups) * depth;
      for (Index k = 0; k < depth; ++k)
        sum += x[first + k] * w[(filter * call.taps[0] * call.taps[1] + tap) * depth + k];
    }
    array(call.y).set(to++, sum, call.has_relu);
  });
}

class EmulatedQueue final : public Queue {
 public:
  explicit EmulatedQueue(bool has_libraries) : has_libraries_(has_libraries) {}

  void with_gpu(const std::function<void()>& use) override { use(); }
  void copy(void* to, const void* from, Index bytes) override {
    require(is_emulated(to) != is_emulated(from), "a copy does not cross the bus");
    waiting_.emplace_back([=] { std::memcpy(reachable(to), reachable(from), bytes); });
  }
  void launch(KernelId kernel, const void* params, const Memory& memory) override {
    with_params(kernel, params,
                [&](const auto& own) { waiting_.emplace_back([own, memory] { run_grid(own, memory); }); });
  }
  void call_host(const std::function<void()>& work) override { waiting_.emplace_back(std::cref(work)); }

  Enqueue prepare(const Gemm& gemm, std::byte* scratch) override {
    const auto has_room = [](const Gemm::Matrix& matrix, Index rows, Index columns) {
      return matrix.leading >= (matrix.is_transposed ? columns : rows) && matrix.batch_stride >= 0;
    };
    require(has_room(gemm.a, gemm.m, gemm.k) && has_room(gemm.b, gemm.k, gemm.n) && has_room(gemm.d, gemm.m, gemm.n) &&
                !gemm.d.is_transposed && gemm.k > 0,
            "cuBLASLt would refuse these matrices");
    return by_library([&gemm, scratch] { multiply(gemm, scratch); });
  }
  Enqueue prepare(const Convolution& call, std::byte* scratch) override {
    for (int i = 0; i < 2; ++i) {
      const int span = (call.taps[i] - 1) * call.dilation[i] + 1;
      require(
          call.padding[i] >= 0 && call.output[i] == 1 + (call.input[i] + 2 * call.padding[i] - span) / call.stride[i],
          "cuDNN would refuse this window");
    }
    for (const Address address : {call.x, call.w, call.y, call.bias, call.z.value_or(call.y)})
      require(reinterpret_cast<std::uintptr_t>(resolve(address, scratch)) % 16 == 0,
              "cuDNN would refuse this alignment");
    return by_library([&call, scratch] { convolve(call, scratch); });
  }

  Enqueue record(const Enqueue& enqueue) override {
    auto earlier = std::exchange(waiting_, {});
    enqueue();
    last_graph_nodes = std::ssize(waiting_);
    return
        [this, graph = std::exchange(waiting_, std::move(earlier))] { waiting_ = joined(std::move(waiting_), graph); };
  }
  void follow_default_stream() override {}
  void finish() override {
    for (const auto& work : std::exchange(waiting_, {})) work();
  }

 private:
  Enqueue by_library(const std::function<void()>& work) {
    return has_libraries_ ? [this, work] { waiting_.push_back(work); } : Enqueue();
  }

  bool has_libraries_;
  std::vector<std::function<void()>> waiting_;
};

/// The libraries of GPU 1 have no algorithm for anything.
class EmulatedGpu final : public Gpu {
 public:
  explicit EmulatedGpu(int number) : number_(number) {}

  int number() const override { return number_; }
  std::string name() const override { return "emulated"; }
  std::shared_ptr<std::byte> allocate_pinned(Index bytes) const override {
    void* address = nullptr;
    require(posix_memalign(&address, 256, std::max<Index>(bytes, 1)) == 0, "the GPU is out of memory");
    return {static_cast<std::byte*>(std::memset(address, kPoison, bytes)), std::free};
  }
  std::shared_ptr<std::byte> allocate(Index bytes) const override {
    const std::shared_ptr<std::byte> memory = allocate_pinned(bytes);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {memory, reinterpret_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(memory.get()) | kEmulatedBit)};
  }
  bool holds(const void* address) const override { return is_emulated(address); }
  void copy(void* to, const void* from, Index bytes) const override {
    std::memcpy(reachable(to), reachable(from), bytes);
  }
  std::unique_ptr<Queue> new_queue() const override { return std::make_unique<EmulatedQueue>(number_ == 0); }

 private:
  int number_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Index nodes_of_last_graph() { return last_graph_nodes; }

std::shared_ptr<const Gpu> open_gpu(int number) {
  require(number < 2, "there is no GPU {}; this machine has 2", number);
  return std::make_shared<EmulatedGpu>(number);
}

}  // namespace legato::cuda
