#include "import/onnx/onnx.hpp"

#include "import/onnx/call.hpp"
#include "import/openvino/layers.hpp"

namespace legato::onnx {

const Table& translations() {
  static const Table table = [] {
    Table all;
    for (const auto add :
         {add_pointwise,  add_shapes,   add_indexing,     add_scatter,   add_selection,    add_windows,
          add_reductions, add_products, add_recurrent,    add_resize,    add_sampling,     add_tapers,
          add_random,     add_losses,   add_control,      add_sequences, add_attention,    add_fused_attention,
          add_rotary,     add_caches,   add_fused_layers, add_einsum,    add_quantization, add_quantized_layers,
          add_packing,    add_gguf})
      add(all);
    openvino::add_layers(all);
    return all;
  }();
  return table;
}

std::vector<std::string> operators() {
  std::vector<std::string> names;
  for (const auto& [type, translation] : translations())
    if (openvino::own_name(type) == type) names.emplace_back(type);
  return names;
}

ModelProto read(std::span<const std::byte> bytes, const File* file) {
  constexpr Index kOldestOpset = 7;
  ModelProto model = parse(bytes, file);
  if (model.opset < kOldestOpset || model.opset > kNewestOpset)
    model.obstacles.push_back(
        fmt::format("operator set {} is not supported (only {} to {})", model.opset, kOldestOpset, kNewestOpset));
  return model;
}

}  // namespace legato::onnx
