// Output buffers for repeated calls.
#pragma once

#include <algorithm>
#include <legato/legato.hpp>
#include <vector>

namespace legato::cli {

/// Keeps each buffer from call to call, and replaces it only when its output changes shape.
class ReusedOutputs : public OutputSink {
 public:
  explicit ReusedOutputs(const Program& program) : tensors_(program.outputs().size()) {}

  void* place(std::size_t output, DType dtype, std::span<const Index> shape) override {
    Tensor& tensor = tensors_[output];
    if (tensor.dtype() != dtype || !std::ranges::equal(tensor.shape(), shape)) {
      tensor = Tensor(dtype, Extents(shape.begin(), shape.end()));
    }
    return tensor.data();
  }

  /// The results of the last call.
  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  std::vector<Tensor> tensors_;
};

}  // namespace legato::cli
