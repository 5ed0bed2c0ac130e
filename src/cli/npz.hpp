// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <filesystem>
#include <legato/tensor.hpp>
#include <string>
#include <vector>

namespace legato::cli {

struct Array {
  std::string name;
  Tensor tensor;
};

std::vector<Array> read_npz(const std::string& path);

/// Replaces the file in one step: after a failure it is as it was.
void write_npz(const std::filesystem::path& path, const std::vector<Array>& arrays);

}  // namespace legato::cli
