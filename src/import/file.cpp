#include "import/file.hpp"

#include <fstream>

#include "graph/error.hpp"

namespace legato {

Tensor read_file(const std::filesystem::path& path, Index offset, std::optional<Index> length) {
  std::error_code problem;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, problem));
  require(!problem, "cannot read the file: {}", problem.message());
  require(offset >= 0 && offset <= size && length.value_or(0) <= size - offset, "the file ends after {} bytes", size);

  Tensor bytes(DType::u8, {length.value_or(size - offset)});
  std::ifstream file(path, std::ios::binary);
  file.seekg(offset).read(reinterpret_cast<char*>(bytes.data()), bytes.size());
  require(file.good(), "cannot read the file: {}", std::generic_category().message(errno));
  return bytes;
}

}  // namespace legato
