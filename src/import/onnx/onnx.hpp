#pragma once

#include "import/onnx/proto.hpp"

namespace legato::onnx {

std::vector<std::string> operators();

/// Reads a serialised model. `file` is where it came from, or null; external data lies beside it.
ModelProto read(std::span<const std::byte> bytes, const File* file);

}  // namespace legato::onnx
