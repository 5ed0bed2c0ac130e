// The parts of onnx.proto that inference needs. OpenVINO's layers, and nodes built in code, take the same form.
#pragma once

#include <legato/legato.hpp>
#include <variant>

#include "import/file.hpp"

namespace legato::onnx {

struct GraphProto;

/// Inside a function: the value of one of the calling node's attributes.
struct AttributeReference {
  std::string name;
  auto fields() { return std::tie(name); }
};

/// As XML has it. It is read as whichever type the operator asks for.
struct AttributeText {
  std::string text;
  auto fields() { return std::tie(text); }
};

/// Empty for the kinds that no supported operator takes.
using Attribute =
    std::variant<std::monostate, Index, float, std::string, op::Stored, std::shared_ptr<const GraphProto>, Extents,
                 std::vector<float>, std::vector<std::string>, AttributeReference, AttributeText>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeProto {
  std::string name;
  std::string type;  ///< With its domain in front, unless that is the default one.
  std::vector<std::string> inputs, outputs;
  Attributes attributes;
  Index opset = 0;               ///< Of its own domain, where each node states that.
  std::vector<Port> declared{};  ///< What the file says of its outputs, if anything.

  const std::string& label() const { return name.empty() && !outputs.empty() ? outputs.front() : name; }
  auto fields() { return std::tie(name, type, inputs, outputs, attributes, opset, declared); }
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::map<std::string, op::Stored, std::less<>> initializers;
  std::vector<Port> inputs, outputs;
  Index opset = 0;  ///< Of the default domain, for a body that came from another model.

  auto fields() { return std::tie(nodes, initializers, inputs, outputs, opset); }
};

struct FunctionProto {
  GraphProto body;
  Attributes defaults;
  Index opset = 0;

  auto fields() { return std::tie(body, defaults, opset); }
};

struct ModelProto {
  GraphProto graph;
  std::map<std::string, FunctionProto, std::less<>> functions;  ///< By the type of the nodes that call them.
  Index opset = 0;                                              ///< Of the default domain.
  std::uint64_t fingerprint = 0;                                ///< Of its bytes and its external data.
  /// So many of the graph's last inputs are states, and as many of its last outputs are what those become.
  std::size_t state_count = 0;
  bool shows_inner_values = false;               ///< Its outputs were chosen afterwards, and need not be tensors.
  std::map<std::string, std::string> aliases{};  ///< Further names of tensors.
  /// What keeps it from being compiled, besides unknown operators. Each is a phrase, such as "unknown precisions: Q78".
  std::vector<std::string> obstacles{};
  std::map<std::string, std::string> metadata{};
  std::vector<std::filesystem::path> external_files{};

  /// Compiling needs no others.
  auto fields() { return std::tie(graph, functions, opset, fingerprint, state_count, shows_inner_values); }
};

/// `file` is null, or the one whose bytes these are.
ModelProto parse(std::span<const std::byte> bytes, const File* file);

/// The element type with a given number in TensorProto.DataType.
DType dtype_from_code(Index code);

}  // namespace legato::onnx
