#include "import/openvino/reader.hpp"

#include "graph/error.hpp"

namespace legato::openvino {

bool is_xml(std::span<const std::byte> bytes) { return !bytes.empty() && bytes.front() == std::byte{'<'}; }

onnx::ModelProto read(std::span<const std::byte>, const ReadWeights&) { fail("OpenVINO IR is not supported"); }

}  // namespace legato::openvino
