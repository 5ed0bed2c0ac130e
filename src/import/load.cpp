#include "file/container.hpp"
#include "import/file.hpp"
#include "import/node_source.hpp"
#include "import/onnx/onnx.hpp"
#include "import/openvino/reader.hpp"

namespace legato {
namespace {

Model read(std::span<const std::byte> bytes, const File* file, const openvino::ReadWeights& weights) {
  const std::filesystem::path path = file ? file->path() : "";
  require(!file::starts_as_program(bytes), "it is a compiled program, which load_program opens, and not a model");
  const bool is_ir = openvino::is_xml(bytes) || path.extension() == ".xml";
  return model_of(is_ir ? openvino::read(bytes, weights) : onnx::read(bytes, file),
                  path.empty() ? "the model" : path.string());
}

Model read(const std::filesystem::path& path, const openvino::ReadWeights& weights) {
  return within([&] { return path.string(); },
                [&] {
                  const auto file = File::open(path);
                  const Tensor bytes = file->map();
                  return read({bytes.data(), bytes.bytes()}, file.get(), weights);
                });
}

}  // namespace

std::vector<std::string> operators() { return onnx::operators(); }

Model load(const std::filesystem::path& path, const std::optional<std::filesystem::path>& weights) {
  const std::filesystem::path bin = weights.value_or(std::filesystem::path(path).replace_extension(".bin"));
  return read(path, [&] {
    return within([&] { return bin.string(); },
                  [&] {
                    const auto file = File::open(bin);
                    return openvino::Weights{file->map(), file};
                  });
  });
}

Model load(std::span<const std::byte> bytes, std::span<const std::byte> weights) {
  return read(bytes, nullptr, [&] {
    return openvino::Weights{Tensor(TensorView(DType::u8, std::array{std::ssize(weights)}, weights.data()))};
  });
}

Model load_structure(const std::filesystem::path& path) { return read(path, nullptr); }

}  // namespace legato
