#pragma once

#include "import/onnx/proto.hpp"

namespace legato::onnx {

std::vector<std::string> operators();

/// Reads a serialised model. `path` is where it came from, or empty; external data lies beside it.
ModelProto read(std::span<const std::byte> bytes, const std::filesystem::path& path);

}  // namespace legato::onnx
