#pragma once

#include <filesystem>
#include <legato/tensor.hpp>
#include <optional>

namespace legato {

/// The bytes of a file from `offset` on: `length` of them, or all that are left.
Tensor read_file(const std::filesystem::path& path, Index offset = 0, std::optional<Index> length = {});

}  // namespace legato
