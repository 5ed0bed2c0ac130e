#include "import/onnx/onnx.hpp"

#include <unordered_map>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

constexpr Index kOldestOpset = 7;

const Table& translations() {
  static const Table table = [] {
    Table all;
    for (const auto add : {add_pointwise, add_shapes, add_indexing, add_windows, add_reductions, add_products,
                           add_recurrent, add_resize, add_control})
      add(all);
    return all;
  }();
  return table;
}

void count_operators(const GraphProto& graph, std::map<std::string, int>& counts) {
  for (const NodeProto& node : graph.nodes) {
    ++counts[node.type];
    for (const auto& [name, attribute] : node.attributes)
      if (const auto* inner = std::get_if<std::shared_ptr<const GraphProto>>(&attribute))
        count_operators(**inner, counts);
  }
}

/// Translates one graph of the file. A branch has a scope of its own, which sees the outer names.
class Scope {
 public:
  Scope(Graph& graph, Index opset, const Decide& decide, const Scope* outer = nullptr)
      : graph_(graph), opset_(opset), decide_(decide), outer_(outer) {}

  void define(std::string_view name, Item item) { items_[name] = std::move(item); }

  Results run(const GraphProto& proto) {
    for (const auto& [name, tensor] : proto.initializers)
      define(name, {graph_.add(op::Constant{tensor}, {}, fmt::format("tensor '{}'", name)).output()});
    for (const NodeProto& node : proto.nodes) {
      const std::string& label = node.name.empty() && !node.outputs.empty() ? node.outputs.front() : node.name;
      const std::string place = fmt::format("node '{}' ({})", label, node.type);
      within([&]() -> const std::string& { return place; }, [&] { translate(node, place); });
    }
    Results results;
    for (const Port& output : proto.outputs) results.push_back(find(output.name));
    return results;
  }

 private:
  const Item& find(std::string_view name) const {
    if (const auto found = items_.find(name); found != items_.end()) return found->second;
    require(outer_ != nullptr, "no input, weight or earlier node gives '{}'", name);
    return outer_->find(name);
  }

  void translate(const NodeProto& node, const std::string& place) {
    std::vector<Item> inputs;
    for (const std::string& input : node.inputs) inputs.push_back(input.empty() ? Item() : find(input));
    Call call(graph_, node, std::move(inputs), opset_, decide_,
              [&](const GraphProto& inner) { return Scope(graph_, opset_, decide_, this).run(inner); });
    call.name = place;
    const Results results = translations().at(node.type)(call);
    call.require_all_consumed();
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      require(i < results.size(), "output {} is not supported", i);
      require(results[i].tensor == nullptr || results[i].tensor->rank() <= kMaxRank, "output {} has more than {} axes",
              i, kMaxRank);
      define(node.outputs[i], results[i]);
    }
  }

  Graph& graph_;
  Index opset_;
  const Decide& decide_;
  const Scope* outer_;
  std::unordered_map<std::string_view, Item> items_;
};

class OnnxSource final : public detail::Source {
 public:
  explicit OnnxSource(ModelProto model) : model_(std::move(model)) {
    inputs = model_.graph.inputs;
    outputs = model_.graph.outputs;
  }

  std::map<std::string, int> operators() const override {
    std::map<std::string, int> counts;
    count_operators(model_.graph, counts);
    return counts;
  }

  void require_supported() const override {
    std::vector<std::string> missing;
    for (const auto& [type, count] : operators())
      if (!translations().contains(type))
        missing.push_back(count == 1 ? type : fmt::format("{} ({} nodes)", type, count));
    require(missing.empty(), "unsupported operators: {}", comma_list(missing));
    require(model_.opset >= kOldestOpset, "operator set {} is not supported; the oldest is {}", model_.opset,
            kOldestOpset);
  }

  Values build(Graph& graph, const Values& arguments, const Decide& decide) const override {
    Scope scope(graph, model_.opset, decide);
    for (std::size_t i = 0; i < inputs.size(); ++i) scope.define(inputs[i].name, {arguments[i]});
    Values results;
    for (const Item& item : scope.run(model_.graph)) {
      require(item.tensor != nullptr, "output '{}' is not a tensor", outputs[results.size()].name);
      results.push_back(item.tensor);
    }
    return results;
  }

 private:
  ModelProto model_;
};

}  // namespace

std::shared_ptr<const detail::Source> read(std::span<const std::byte> bytes, const std::filesystem::path& path) {
  auto source =
      std::make_shared<OnnxSource>(parse(bytes, path.empty() ? std::nullopt : std::optional(path.parent_path())));
  source->name = path.empty() ? "the model" : path.string();
  return source;
}

}  // namespace legato::onnx
