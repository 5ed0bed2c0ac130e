// Operators that are defined in terms of others.
#include "import/onnx/call.hpp"

namespace legato::onnx {

Values Call::apply_all(std::string_view type, const Values& inputs, std::size_t outputs, const Attributes& defaults) {
  NodeProto proto{.outputs = std::vector<std::string>(outputs, "result"), .attributes = proto_.attributes};
  proto.attributes.insert(defaults.begin(), defaults.end());
  Call part(scope_, proto, inputs);
  part.name = name;
  const Results results = translations().at(type)(part);
  for (const auto& [attribute, value] : proto_.attributes)
    if (part.consumed_.contains(attribute)) consumed_.insert(attribute);
  return results.tensors();
}

Values Call::as_onnx(std::string_view type, const Values& inputs, const Attributes& attributes, std::size_t outputs) {
  const NodeProto proto{
      .outputs = std::vector<std::string>(outputs, "result"), .attributes = attributes, .opset = kNewestOpset};
  Call part(scope_, proto, inputs);
  part.name = name;
  const Results results = translations().at(type)(part);
  part.require_all_consumed();
  return results.tensors();
}

}  // namespace legato::onnx
