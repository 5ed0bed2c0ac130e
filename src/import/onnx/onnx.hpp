#pragma once

#include "graph/source.hpp"

namespace legato::onnx {

std::vector<std::string> operators();

/// Reads a serialised model. `path` is where it came from, or empty; external data lies beside it.
std::shared_ptr<const detail::Source> read(std::span<const std::byte> bytes, const std::filesystem::path& path);

}  // namespace legato::onnx
