#pragma once

#include <set>

#include "graph/source.hpp"
#include "import/onnx/proto.hpp"

namespace legato::onnx {

/// What a name in the file stands for: a tensor, a sequence of known length, or nothing.
struct Item {
  Value* tensor = nullptr;
  std::optional<Values> sequence;
};

/// A node's outputs.
struct Results : std::vector<Item> {
  Results() = default;
  // NOLINTBEGIN(google-explicit-constructor): translations return whichever they have
  Results(Value* tensor) { push_back({tensor}); }
  Results(const Values& tensors) {
    for (Value* tensor : tensors) push_back({tensor});
  }
  Results(Item item) { push_back(std::move(item)); }
  // NOLINTEND(google-explicit-constructor)
};

/// One node being translated: its inputs and attributes, and the builder to express it with.
class Call : public Builder {
 public:
  using RunGraph = std::function<Results(const GraphProto&)>;

  Call(Graph& graph, const NodeProto& proto, std::vector<Item> inputs, Index version, const Decide& decide,
       RunGraph run_graph);

  const Index opset;

  std::size_t input_count() const { return inputs_.size(); }
  std::size_t output_count() const { return proto_.outputs.size(); }
  bool wants_output(std::size_t index) const { return index < output_count() && !proto_.outputs[index].empty(); }
  bool has(std::size_t input) const { return input < inputs_.size() && inputs_[input].tensor != nullptr; }
  const Item& item(std::size_t input) const;
  Value* operator[](std::size_t input) const;
  Values all_inputs() const;
  const Values& sequence(std::size_t input) const;

  /// An integer input whose elements are constant or follow from shapes and scalar inputs.
  Shape sizes_of(std::size_t input) const;
  Dim size_of(std::size_t input) const;
  /// Inputs that must be constant.
  Extents integers_of(std::size_t input) const;
  std::vector<float> reals_of(std::size_t input) const;

  template <class T>
  std::optional<T> find(std::string_view attribute) {
    const auto found = proto_.attributes.find(attribute);
    if (found == proto_.attributes.end()) return {};
    consumed_.insert(found->first);
    const T* value = std::get_if<T>(&found->second);
    require(value != nullptr, "attribute '{}' is of the wrong type", attribute);
    return *value;
  }
  template <class T>
  T get(std::string_view attribute) {
    auto value = find<T>(attribute);
    if (!value) fail("attribute '{}' is missing", attribute);
    return *value;
  }
  Index integer(std::string_view attribute, Index absent) { return find<Index>(attribute).value_or(absent); }
  bool flag(std::string_view attribute, bool absent = false) { return integer(attribute, absent ? 1 : 0) != 0; }
  float real(std::string_view attribute, float absent) { return find<float>(attribute).value_or(absent); }
  std::string text(std::string_view attribute, const char* absent) {
    return find<std::string>(attribute).value_or(absent);
  }
  /// The position of a text attribute among the choices, of which the first is the default.
  std::size_t choice(std::string_view attribute, std::initializer_list<std::string_view> choices);
  int axis(Index absent, int rank) { return absolute_axis(integer("axis", absent), rank); }
  /// A list that older operator sets keep in an attribute and newer ones in an input.
  std::optional<Shape> list(std::string_view attribute, std::size_t input);
  std::optional<Axes> axes(std::size_t input, int rank);
  /// For attributes that have no bearing on inference.
  void ignore(std::initializer_list<std::string_view> attributes) { consumed_.insert(attributes); }
  void require_all_consumed() const;

  bool holds(const Dim& condition) const { return condition.is_constant() ? condition != 0 : decide_(condition); }
  bool is_negative(const Dim& x) const { return !holds(1 - is_less(x, 0)); }
  Results run(std::string_view graph_attribute) {
    return run_graph_(*get<std::shared_ptr<const GraphProto>>(graph_attribute));
  }

 private:
  const NodeProto& proto_;
  std::vector<Item> inputs_;
  const Decide& decide_;
  RunGraph run_graph_;
  std::set<std::string_view> consumed_;
};

using Translation = std::function<Results(Call&)>;
using Table = std::map<std::string_view, Translation>;

void add_pointwise(Table& table);
void add_shapes(Table& table);
void add_indexing(Table& table);
void add_windows(Table& table);
void add_reductions(Table& table);
void add_products(Table& table);
void add_recurrent(Table& table);
void add_resize(Table& table);
void add_control(Table& table);

}  // namespace legato::onnx
