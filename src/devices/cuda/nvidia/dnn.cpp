// Convolutions by cuDNN.
#include <cudnn.h>

#include "devices/cuda/nvidia/calls.hpp"

namespace legato::cuda {
namespace {

/// The only one that takes a bias with no activation, and the one that uses tensor cores on NHWC. Its sums are plain.
constexpr cudnnConvolutionFwdAlgo_t kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;

void check(cudnnStatus_t status) {
  require(status == CUDNN_STATUS_SUCCESS, "cuDNN failed: {}", cudnnGetErrorString(status));
}

bool is_supported(cudnnStatus_t status) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status);
  return true;
}

template <class Handle>
std::shared_ptr<Handle> made_by(cudnnStatus_t (*create)(Handle**), cudnnStatus_t (*destroy)(Handle*)) {
  return owned(destroy, [&](Handle** made) { check(create(made)); });
}

struct Descriptors {
  std::shared_ptr<cudnnTensorStruct> x, y, bias;
  std::shared_ptr<cudnnFilterStruct> w = made_by(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
  std::shared_ptr<cudnnConvolutionStruct> window =
      made_by(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
  std::shared_ptr<cudnnActivationStruct> activation =
      made_by(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor);

  explicit Descriptors(const Convolution& call) {
    const cudnnDataType_t type = call.dtype == DType::f32   ? CUDNN_DATA_FLOAT
                                 : call.dtype == DType::f16 ? CUDNN_DATA_HALF
                                                            : CUDNN_DATA_BFLOAT16;
    const auto images = [&](int count, int channels, Convolution::Pair size) {
      auto tensor = made_by(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
      check(cudnnSetTensor4dDescriptor(tensor.get(), CUDNN_TENSOR_NHWC, type, count, channels, size[0], size[1]));
      return tensor;
    };
    x = images(call.images, call.channels, call.input);
    y = images(call.images, call.filters, call.output);
    bias = images(1, call.filters, {1, 1});
    check(cudnnSetFilter4dDescriptor(w.get(), type, CUDNN_TENSOR_NHWC, call.filters, call.channels / call.groups,
                                     call.taps[0], call.taps[1]));
    check(cudnnSetConvolutionNdDescriptor(window.get(), 2, call.padding.data(), call.stride.data(),
                                          call.dilation.data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    check(cudnnSetConvolutionGroupCount(window.get(), call.groups));
    // Left to itself, cuDNN would round f32 to tf32.
    const cudnnMathType_t exact_or_not = call.allows_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH;
    check(cudnnSetConvolutionMathType(window.get(), call.dtype == DType::f32 ? exact_or_not : CUDNN_TENSOR_OP_MATH));
    check(cudnnSetActivationDescriptor(
        activation.get(), call.has_relu ? CUDNN_ACTIVATION_RELU : CUDNN_ACTIVATION_IDENTITY, CUDNN_PROPAGATE_NAN, 0));
  }
};

}  // namespace

std::function<Queue::Enqueue(const Convolution&, std::byte*)> open_dnn(const Loan& loan) {
  const auto library = made_by(cudnnCreate, cudnnDestroy);
  check(cudnnSetStream(library.get(), loan.stream));
  // Steps run one after another, so they share the largest workspace so far.
  return [=, workspace = std::shared_ptr<std::byte>(std::shared_ptr<void>(), loan.workspace),
          size = loan.workspace_bytes](const Convolution& call, std::byte* scratch) mutable -> Queue::Enqueue {
    const Descriptors of(call);
    std::size_t needed = 0;
    if (!is_supported(cudnnGetConvolutionForwardWorkspaceSize(library.get(), of.x.get(), of.w.get(), of.window.get(),
                                                              of.y.get(), kAlgorithm, &needed)))
      return {};
    if (needed > size) {
      workspace = loan.gpu->allocate(static_cast<Index>(needed));
      size = needed;
    }
    const auto convolve = [=, &call] {
      const float one = 1;
      const float z_scale = call.z ? 1 : 0;
      return cudnnConvolutionBiasActivationForward(
          library.get(), &one, of.x.get(), resolve(call.x, scratch), of.w.get(), resolve(call.w, scratch),
          of.window.get(), kAlgorithm, workspace.get(), size, &z_scale, of.y.get(),
          resolve(call.z.value_or(call.y), scratch), of.bias.get(), resolve(call.bias, scratch), of.activation.get(),
          of.y.get(), resolve(call.y, scratch));
    };
    if (!is_supported(convolve())) return {};
    return [convolve] { check(convolve()); };
  };
}

}  // namespace legato::cuda
