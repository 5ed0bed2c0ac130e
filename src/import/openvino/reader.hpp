#pragma once

#include <functional>

#include "import/onnx/proto.hpp"

namespace legato::openvino {

struct Weights {
  Tensor bytes;
  std::shared_ptr<const File> file{};  ///< Null if they came from memory.
};
/// Gives the .bin file, and is called only if the model has weights. Null leaves them out.
using ReadWeights = std::function<Weights()>;

bool is_xml(std::span<const std::byte> bytes);
onnx::ModelProto read(std::span<const std::byte> xml, const ReadWeights& weights);

}  // namespace legato::openvino
