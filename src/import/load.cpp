#include "import/file.hpp"
#include "import/onnx/onnx.hpp"

namespace legato {

std::vector<std::string> operators() { return onnx::operators(); }

Model load(const std::filesystem::path& path) {
  return within([&] { return path.string(); },
                [&] {
                  const Tensor bytes = read_file(path);
                  return Model(onnx::read({bytes.data(), bytes.bytes()}, path));
                });
}

Model load(std::span<const std::byte> bytes) { return Model(onnx::read(bytes, {})); }

}  // namespace legato
