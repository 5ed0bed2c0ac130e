#pragma once

#include <set>

#include "graph/builder.hpp"
#include "import/onnx/attribute_text.hpp"
#include "import/onnx/scope.hpp"

namespace legato::onnx {

/// One node being translated: its inputs and attributes, and the builder to express it with.
class Call : public Builder {
 public:
  Call(Scope& scope, const NodeProto& proto, Results inputs);

  const Index opset;

  std::size_t input_count() const { return inputs_heeded_ = inputs_.size(); }
  std::size_t output_count() const { return proto_.outputs.size(); }
  bool wants_output(std::size_t index) const { return index < output_count() && !proto_.outputs[index].empty(); }
  bool has(std::size_t input) const {
    inputs_heeded_ = std::max(inputs_heeded_, input + 1);
    return input < inputs_.size() && inputs_[input].tensor != nullptr;
  }
  const Item& item(std::size_t input) const;
  Value* operator[](std::size_t input) const;
  Values all_inputs() const;
  const Values& sequence(std::size_t input) const;

  /// An integer input as symbolic sizes, which costs no new graph when its values change. What
  /// tensor data decides is measured during the run.
  Shape sizes_of(std::size_t input) { return sizes_of(input, product((*this)[input]->shape())); }
  /// For a list whose length something else tells better than its own shape.
  Shape sizes_of(std::size_t input, const Dim& count);
  Dim size_of(std::size_t input);
  /// A count that is computed during the run, as a size.
  Dim measure(Value* count);
  /// Inputs and sizes as numbers. The graph is specialised on those that are not constant.
  Extents integers_of(std::size_t input) const;
  Index integer_of(std::size_t input) const;
  std::vector<float> reals_of(std::size_t input) const;
  Index fixed(const Dim& size) const { return assumptions().fix(size); }

  template <class T>
  std::optional<T> find(std::string_view attribute) {
    const auto found = proto_.attributes.find(attribute);
    if (found == proto_.attributes.end()) return {};
    consumed_.insert(found->first);
    if constexpr (requires(T parsed) { parse_attribute(attribute, "", parsed); }) {
      if (const auto* text = std::get_if<AttributeText>(&found->second)) {
        T parsed{};
        parse_attribute(attribute, text->text, parsed);
        return parsed;
      }
    }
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
  /// A text in which letter case counts.
  std::string verbatim(std::string_view attribute);
  /// The position of a text attribute among the choices, of which the first is the default.
  std::size_t choice(std::string_view attribute, std::initializer_list<std::string_view> choices);
  DType dtype(std::string_view attribute, DType absent) {
    const auto code = find<Index>(attribute);
    return code ? dtype_from_code(*code) : absent;
  }
  int axis(Index absent, int rank) { return absolute_axis(integer("axis", absent), rank); }
  /// A list that older operator sets keep in an attribute and newer ones in an input.
  std::optional<Shape> list(std::string_view attribute, std::size_t input);
  std::optional<Axes> axes(std::size_t input, int rank);
  /// For attributes that have no bearing on inference.
  void ignore(std::initializer_list<std::string_view> attributes) { consumed_.insert(attributes); }
  void require_all_consumed() const;
  /// Fails if the translation never asked for the last input, or for a later one.
  void require_all_inputs_heeded() const;

  Assumptions& assumptions() const { return scope_.assumptions; }
  bool holds(const Dim& condition) const { return assumptions().holds(condition); }
  /// These two also take conditions that only a run can settle.
  bool may_hold(const Dim& condition) const { return assumptions().is_late(condition) || holds(condition); }
  bool surely_holds(const Dim& condition) const { return !assumptions().is_late(condition) && holds(condition); }
  /// What only a run can tell counts as not negative, so the operator that takes it must check that.
  bool is_negative(const Dim& x) const { return !assumptions().is_late(x) && !holds(1 - is_less(x, 0)); }
  /// 1 where `x` is negative and 0 elsewhere, for any size.
  Dim negativity(const Dim& x) const { return assumptions().is_late(x) ? is_less(x, 0) : Dim(is_negative(x) ? 1 : 0); }
  /// Translates a graph attribute into `subgraph`, or in line if that is null.
  Results run(std::string_view attribute, const Results& arguments = {}, Subgraph* subgraph = nullptr) {
    return scope_.run_inner(*get<std::shared_ptr<const GraphProto>>(attribute), arguments, subgraph);
  }
  /// Translates another operator as a part of this one. It reads this node's attributes, and then `defaults`.
  Value* apply(std::string_view type, const Values& inputs, const Attributes& defaults = {}) {
    return apply_all(type, inputs, 1, defaults).front();
  }
  Values apply_all(std::string_view type, const Values& inputs, std::size_t outputs, const Attributes& defaults = {});
  /// Likewise, but by the newest ONNX operator set and with none of this node's attributes. A null input is absent.
  Values as_onnx(std::string_view type, const Values& inputs, const Attributes& attributes = {},
                 std::size_t outputs = 1);

 private:
  Shape measured(Value* integers, int depth);
  Tensor known(std::size_t input) const;

  Scope& scope_;
  const NodeProto& proto_;
  Results inputs_;
  mutable std::size_t inputs_heeded_ = 0;
  std::set<std::string_view> consumed_;
};

inline Value* optional_input(const Call& n, std::size_t input) { return n.has(input) ? n[input] : nullptr; }

using Translation = std::function<Results(Call&)>;
using Table = std::map<std::string_view, Translation>;

constexpr Index kNewestOpset = 29;

/// All supported operators, those of OpenVINO among them.
const Table& translations();

void add_pointwise(Table& table);
void add_shapes(Table& table);
void add_indexing(Table& table);
void add_scatter(Table& table);
void add_selection(Table& table);
void add_windows(Table& table);
void add_reductions(Table& table);
void add_products(Table& table);
void add_quantized_layers(Table& table);
void add_recurrent(Table& table);
void add_resize(Table& table);
void add_sampling(Table& table);
void add_tapers(Table& table);
void add_random(Table& table);
void add_losses(Table& table);
void add_control(Table& table);
void add_sequences(Table& table);
void add_attention(Table& table);
void add_fused_attention(Table& table);
void add_rotary(Table& table);
void add_caches(Table& table);
void add_fused_layers(Table& table);
void add_einsum(Table& table);
void add_quantization(Table& table);
void add_packing(Table& table);
void add_gguf(Table& table);

}  // namespace legato::onnx
