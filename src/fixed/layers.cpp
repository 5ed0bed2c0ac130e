#include "fixed/layers.hpp"

#include <ranges>

#include "graph/elements.hpp"
#include "graph/patterns.hpp"

namespace legato::fixed {
namespace {

using op::Binary;

bool is_live(const Value* value) { return value->known == Value::at_run; }
bool is_narrow_integer(DType dtype) { return dtype == DType::i16 || dtype == DType::u8 || dtype == DType::i8; }

Values live_inputs(const Value* y) {
  Values live;
  std::ranges::copy_if(y->node->inputs, std::back_inserter(live), is_live);
  return live;
}

/// An operation with a constant that is a straight line in its other operand.
std::optional<WithConstant> match_line(const Value* y) {
  for (const Binary::Kind kind : {Binary::add, Binary::sub, Binary::mul, Binary::div})
    if (const auto match = match_constant(y, kind)) return match;
  const bool is_taken_from =
      y->made_by<Binary>() && y->made_by<Binary>()->kind == Binary::sub && y->input(0)->is_constant();
  return is_taken_from ? std::optional(WithConstant{y->input(1), y->input(0)}) : std::nullopt;
}

Tensor combined(Binary::Kind kind, const Tensor& a, const Tensor& b) {
  return evaluate(Binary(kind), std::array{a.cast(DType::f64), b.cast(DType::f64)})[0];
}

class Finder {
 public:
  explicit Finder(const Graph& graph) : chains_(graph.value_count()) {
    for (Node* node : graph.nodes()) follow_chain(node->output());
    std::vector<bool> is_needed(chains_.size());
    for (Value* result : joined(graph.outputs, graph.next_states)) {
      is_needed[result->id] = true;
      if (is_live(result) ? result->dtype() != DType::f32 : !shown_constant(result)) refuse(*result->node);
    }
    for (Node* node : graph.nodes() | std::views::reverse) {
      if (!is_live(node->output()) ||
          std::ranges::none_of(node->outputs, [&](const Value& y) { return is_needed[y.id]; }))
        continue;
      const std::optional<Layer> layer = node->outputs.size() == 1 ? layer_of(node->output()) : std::nullopt;
      if (layer) layers.push_back(*layer);
      else refuse(*node);
      for (const Value* operand : layer ? layer->operands : node->inputs) is_needed[operand->id] = true;
    }
    std::ranges::reverse(layers);
    std::ranges::reverse(refused_);
    require(refused_.empty(), "fixed point cannot express {}", comma_list(refused_));
  }

  std::vector<Layer> layers;

 private:
  /// Pointwise operations on one value and on numbers.
  struct Chain {
    Value* root = nullptr;
    bool is_curved = false;
  };

  void refuse(const Node& node) {
    std::string entry = node.name;
    if (op_as<op::Recurrent>(node.op)) entry += " (its sequences must be of one fixed length, up to 2048)";
    if (op_as<op::Loop>(node.op)) entry += " (it must run a fixed number of times, up to 2048)";
    if (op_as<op::Input>(node.op)) entry += fmt::format(" (it is {})", node.outputs[0].dtype());
    if (std::ranges::any_of(node.inputs, [](const Value* input) { return input->known == Value::at_bind; }))
      entry += " (it depends on the size of an open axis, which the option for shapes can fix)";
    if (!contains(refused_, entry)) refused_.push_back(entry);
  }

  void follow_chain(Value* y) {
    if (!is_live(y) || !y->made_by<op::Pointwise>() || (y->dtype() != DType::f32 && y->dtype() != DType::boolean))
      return;
    Chain chain{nullptr, !match_line(y)};
    for (Value* input : y->node->inputs) {
      if (single_value(*input)) continue;
      const Chain& own = chains_[input->id];
      Value* root = own.root ? own.root : input;
      if (!is_live(root) || root->dtype() != DType::f32 || (chain.root && chain.root != root)) return;
      chain = {root, chain.is_curved || own.is_curved};
    }
    chains_[y->id] = chain;
  }

  std::optional<Layer> layer_of(Value* y) const {
    const Node& node = *y->node;
    const bool is_real = y->dtype() == DType::f32;
    if (!is_real && !is_narrow_integer(y->dtype())) return {};
    if (const auto* input = y->made_by<op::Input>())
      return is_real || !input->is_state ? std::optional(Layer{Layer::input, y}) : std::nullopt;
    const auto is_fixed_or_moved = [&](std::size_t i) {
      return moves(node.op, i) || i == 0 ? is_live(node.inputs[i]) || shown_constant(node.inputs[i])
                                         : node.inputs[i]->is_constant();
    };
    const bool widens = is_real && y->made_by<op::Cast>() && is_narrow_integer(y->input(0)->dtype());
    if ((moves(node.op, 0) || y->made_by<op::Pad>() || widens) && !y->made_by<op::ScatterND>() &&
        std::ranges::all_of(std::views::iota(std::size_t{0}, node.inputs.size()), is_fixed_or_moved))
      return Layer{Layer::movement, y, live_inputs(y)};
    if (!is_real) return {};
    const auto* pool = y->made_by<op::Pool>();
    const auto* reduce = y->made_by<op::Reduce>();
    if ((pool && pool->kind == op::Pool::max) || (reduce && reduce->kind >= op::Reduce::min))
      return Layer{Layer::extreme, y, node.inputs};
    return sum_or_table(y);
  }

  static bool is_core(const Value* y) {
    const Values& inputs = y->node->inputs;
    if (std::ranges::any_of(inputs, [](const Value* input) { return input->known == Value::at_bind; })) return false;
    if (const auto* binary = y->made_by<Binary>())
      return binary->kind <= Binary::mul && std::ranges::all_of(inputs, is_live);
    if (const auto* pool = y->made_by<op::Pool>()) return pool->kind == op::Pool::sum;
    if (const auto* reduce = y->made_by<op::Reduce>()) return reduce->kind == op::Reduce::sum;
    return y->made_by<op::MatMul>() || y->made_by<op::Conv>();
  }

  std::optional<Layer> sum_or_table(Value* y) const {
    const Tensor zero(DType::f64, Extents(y->rank(), 1));
    Layer layer{.kind = Layer::sum, .result = y, .factor = Tensor::scalar(1.0).reshaped(zero.shape()), .bias = zero};
    Value* x = y;
    const auto is_own = [&] { return x == y || x->users == 1; };
    for (bool goes_on = true; std::exchange(goes_on, false);) {
      for (const Binary::Kind kind : {Binary::min, Binary::max}) {
        const auto match = is_own() ? match_constant(x, kind) : std::nullopt;
        const auto limit = match ? single_value(*match->constant) : std::nullopt;
        if (!match || !limit || std::isnan(*limit)) continue;
        (kind == Binary::min ? layer.high : layer.low) = std::clamp(*limit, layer.low, layer.high);
        x = match->variable;
        goes_on = true;
      }
    }
    if (chains_[x->id].is_curved && is_own()) return Layer{Layer::table, y, {chains_[y->id].root}};

    while (const auto line = is_own() && !chains_[x->id].is_curved ? match_line(x) : std::nullopt) {
      const Binary::Kind kind = x->made_by<Binary>()->kind;
      const Tensor& constant = line->constant->tensor();
      const bool is_taken_from = kind == Binary::sub && line->constant == x->input(0);
      if (kind >= Binary::mul) layer.factor = combined(kind, layer.factor, constant);
      else
        layer.bias =
            combined(is_taken_from ? Binary::add : kind, layer.bias, combined(Binary::mul, layer.factor, constant));
      if (is_taken_from) layer.factor = combined(Binary::sub, zero, layer.factor);
      x = line->variable;
    }
    if (is_own() && is_core(x) && !chains_[x->id].is_curved) layer.core = x;
    else if (x == y) return {};
    layer.operands = layer.core ? live_inputs(x) : Values{x};
    return layer;
  }

  std::vector<Chain> chains_;
  std::vector<std::string> refused_;
};

}  // namespace

std::vector<double> Layer::function_at(const std::vector<double>& points) const {
  const auto given = [&](Value& value) -> std::optional<Tensor> {
    if (&value == operands[0]) return Tensor::of(points, {std::ssize(points)}).cast(DType::f32);
    return value.is_constant() ? std::optional(value.tensor().reshaped({1})) : std::nullopt;
  };
  const Elements<double> results(compute(*result, given, [](const Op& op) { return op; }));
  return {results.begin(), results.end()};
}

std::vector<Layer> find_layers(const Graph& graph) { return Finder(graph).layers; }

}  // namespace legato::fixed
