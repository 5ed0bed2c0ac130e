// A device as a plug-in. It has one kernel of its own, and leaves the other operators to the reference.
//
//   LEGATO_PLUGIN_PATH=build/plugins legato check model.onnx --device example
#include <legato/legato.hpp>

#include "devices/reference/reference.hpp"

namespace {

using namespace legato;

/// Whether these operands are rows times one matrix.
bool has_kernel(const Op& op, Types inputs) {
  return op_as<op::MatMul>(op) && inputs[0].dtype == DType::f32 &&
         product(part(inputs[1].shape, 0, inputs[1].rank() - 2)) == 1;
}

std::vector<Tensor> compute(const Op& op, Tensors inputs) {
  std::vector<Type> types;
  for (const Tensor& input : inputs) types.push_back(type_of(input));
  if (!has_kernel(op, types)) return evaluate(op, inputs);

  Tensor result(DType::f32, infer(op, types).front().extents());
  const auto a = inputs[0].as<float>();
  const auto b = inputs[1].as<float>();
  const auto c = result.as<float>();
  const Index depth = inputs[0].shape().back();
  const Index columns = result.shape().back();
  for (Index i = 0; i < result.size(); ++i)
    for (Index k = 0; k < depth; ++k) c[i] += a[i / columns * depth + k] * b[k * columns + i % columns];
  return {result};
}

class Example final : public Device {
 public:
  explicit Example(bool falls_back) : falls_back_(falls_back) {}

  std::string description() const override { return "example"; }
  std::optional<std::string> objection_to(const Node& node) const override {
    if (falls_back_ || has_kernel(node.op, types_of(node.inputs)) || moves(node.op, 0)) return {};
    return fmt::format("it has no kernel for this {}", name_of(node.op));
  }
  std::unique_ptr<Executable> lower(Graph graph, const Dim&) override {
    return reference::interpret(std::move(graph), compute);
  }

 private:
  bool falls_back_;
};

DeviceKind example() {
  const auto open = [](const DeviceOptions& given, std::string_view) -> std::unique_ptr<Device> {
    const std::string fallback = given.contains("fallback") ? given.at("fallback") : "on";
    require(fallback == "on" || fallback == "off", "the option 'fallback' is 'on' or 'off', not '{}'", fallback);
    return std::make_unique<Example>(fallback == "on");
  };
  return {{{"fallback", "With 'off', it refuses the operators that it has no kernel for."}}, open};
}

}  // namespace

LEGATO_DEVICE(example)
