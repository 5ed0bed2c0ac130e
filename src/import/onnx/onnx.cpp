#include "import/onnx/onnx.hpp"

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

constexpr Index kOldestOpset = 7;
constexpr Index kNewestOpset = 29;

void count_operators(const GraphProto& graph, std::map<std::string, int>& counts) {
  for (const NodeProto& node : graph.nodes) {
    ++counts[node.type];
    for (const auto& [name, attribute] : node.attributes)
      if (const auto* inner = std::get_if<std::shared_ptr<const GraphProto>>(&attribute))
        count_operators(**inner, counts);
  }
}

class OnnxSource final : public detail::Source {
 public:
  explicit OnnxSource(ModelProto model) : model_(std::move(model)) {
    inputs = model_.graph.inputs;
    outputs = model_.graph.outputs;
    fingerprint = model_.fingerprint;
  }

  std::map<std::string, int> operators() const override {
    std::map<std::string, int> counts;
    count_operators(model_.graph, counts);
    for (const auto& [type, function] : model_.functions) count_operators(function.body, counts);
    return counts;
  }

  std::vector<NodeInfo> nodes() const override {
    std::vector<NodeInfo> list;
    for (const NodeProto& node : model_.graph.nodes)
      std::erase(list.emplace_back(NodeInfo{node.label(), node.type, node.outputs}).outputs, "");
    return list;
  }

  std::shared_ptr<const Source> with_outputs(const std::vector<std::string>& tensors) const override {
    auto copy = std::make_shared<OnnxSource>(*this);
    copy->outputs.clear();
    for (const std::string& tensor : tensors) copy->outputs.push_back({.name = tensor});
    copy->model_.graph.outputs = copy->outputs;
    copy->shows_inner_values_ = true;
    return copy;
  }

  void require_supported() const override {
    std::vector<std::string> missing;
    for (const auto& [type, count] : operators())
      if (!translations().contains(type) && !model_.functions.contains(type))
        missing.push_back(count == 1 ? type : fmt::format("{} ({} nodes)", type, count));
    require(missing.empty(), "unsupported operators: {}", comma_list(missing));
    require(model_.opset >= kOldestOpset && model_.opset <= kNewestOpset,
            "operator set {} is not supported (only {} to {})", model_.opset, kOldestOpset, kNewestOpset);
  }

  Values build(Graph& graph, const Values& arguments, Assumptions& assumptions) const override {
    Results results = Scope(model_, graph, assumptions).run(model_.graph, arguments);
    for (Item& result : results)
      if (shows_inner_values_ && result.tensor == nullptr) result.tensor = Builder(graph).constant(Tensor());
    return results.tensors();
  }

 private:
  ModelProto model_;
  bool shows_inner_values_ = false;
};

}  // namespace

const Table& translations() {
  static const Table table = [] {
    Table all;
    for (const auto add : {add_pointwise,    add_shapes,     add_indexing,        add_scatter,   add_selection,
                           add_windows,      add_reductions, add_products,        add_recurrent, add_resize,
                           add_sampling,     add_tapers,     add_random,          add_losses,    add_control,
                           add_sequences,    add_attention,  add_fused_attention, add_rotary,    add_caches,
                           add_fused_layers, add_einsum,     add_quantization,    add_packing,   add_gguf})
      add(all);
    return all;
  }();
  return table;
}

std::vector<std::string> operators() {
  std::vector<std::string> names;
  for (const auto& [type, translation] : translations()) names.emplace_back(type);
  return names;
}

std::shared_ptr<const detail::Source> read(std::span<const std::byte> bytes, const std::filesystem::path& path) {
  auto source =
      std::make_shared<OnnxSource>(parse(bytes, path.empty() ? std::nullopt : std::optional(path.parent_path())));
  source->name = path.empty() ? "the model" : path.string();
  return source;
}

}  // namespace legato::onnx
