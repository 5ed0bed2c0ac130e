#include "devices/cpu/lowering.hpp"

#include <cmath>

#include "rewrite/patterns.hpp"

namespace legato::cpu {
namespace {

using op::Binary;

bool has_kernel(const op::Recurrent& layer, const Node& node) {
  using Activation = op::Recurrent::Activation;
  const op::Recurrent::Direction& first = layer.directions.front();

  const auto squashes = [](const Activation& f) { return f.kind == Activation::tanh || f.kind == Activation::relu; };
  const bool has_activations =
      (first.gate.kind == Activation::sigmoid || first.gate.kind == Activation::hard_sigmoid) &&
      squashes(first.candidate) && squashes(first.output) &&
      std::ranges::all_of(layer.directions, [&](const auto& other) { return other.acts_like(first); });
  Value& extras = *node.inputs[op::Recurrent::extras];
  if (!has_activations || layer.coupled_gates || !std::isinf(layer.clip) || !extras.is_constant() ||
      !node.inputs[op::Recurrent::weights]->is_constant() ||
      (layer.has_lengths && node.inputs.back()->dtype() != DType::i32))
    return false;
  return layer.reset_after_product ||
         std::ranges::all_of(extras.tensor().as<float>(), [](float peephole) { return peephole == 0; });
}

/// Whether a ReLU made a product's input, and zeros times its weights are zero.
bool may_skip_zeros(const Node& node, std::span<const float> weights) {
  constexpr Index kFewestWeights = 4096;
  const Value* x = node.inputs[0];
  while (moves(x->node->op, 0) || x->made_by<op::Pad>() || x->made_by<op::Pool>()) x = x->input(0);
  if (const auto capped = match_constant(x, Binary::min)) x = capped->variable;
  const auto floor = match_constant(x, Binary::max);
  if (!floor || single_value(*floor->constant) != 0) return false;
  return std::ssize(weights) >= kFewestWeights;
}

/// Whether one stream gives a product many rows. An open size is long, except in a model that goes step by step.
bool is_tall(const Value* product, const Graph& graph, const Machine& machine) {
  constexpr Index kFewestRows = 12;
  Shape shape = product->shape();
  shape[0] = shape[column_axis(product).value()] = 1;
  const Dim rows = legato::product(shape);
  return machine.algorithms == Machine::eager ||
         (rows.is_constant() ? rows.value() >= kFewestRows : graph.next_states.empty());
}

void pack_operand(const Node& node, Tensor tensor, Prepared& ready, bool may_cross, const Machine& machine,
                  WeightStore& store) {
  if (ready.winograd) tensor = ready.winograd->transformed(tensor);
  View matrices{0, 0, tensor.shape(), dense_strides(tensor.shape())};
  const auto* conv = op_as<op::Conv>(node.op);
  // Gathering short runs from under the taps would cost more than crossing gains. That also rules out depthwise layers.
  if (conv && node.inputs[1]->dim(1).value() < (machine.algorithms == Machine::eager ? 2 : machine.kernels.lanes))
    may_cross = false;
  if (!ready.winograd) matrices = conv ? as_matrices(*conv, matrices) : as_matrices(op::MatMul(), matrices);
  if (may_cross && machine.should_cross(matrices.extents[1] * matrices.extents[2], matrices.extents[3]))
    ready.weights = store.pack_crossed(tensor, matrices);
  ready.is_crossed = ready.weights != nullptr;
  if (!ready.is_crossed) ready.weights = store.pack_matrices(tensor, matrices);
}

}  // namespace

void Lowering::pack_weights(Graph& graph, WeightStore& weights) {
  std::vector<std::pair<Index, Node*>> by_size;
  for (Node* node : graph.nodes()) {
    const Value* result = node->output();
    const bool is_product = op_as<op::MatMul>(node->op) || op_as<op::Conv>(node->op);
    if (!(is_product || op_as<op::Recurrent>(node->op)) || result->known != Value::at_run ||
        result->dtype() != DType::f32 || !node->inputs[1]->is_constant())
      continue;
    const Index size = product(node->inputs[1]->shape()).value();
    weight_bytes += size * Index{sizeof(float)};
    if (is_product && size > 0) by_size.emplace_back(size, node);
  }
  // The copies on the way are then small by the time that memory is full.
  std::ranges::stable_sort(by_size, std::greater(), [](const auto& entry) { return entry.first; });
  for (const auto& [size, node] : by_size) {
    Tensor tensor = graph.take_constant(*node, 1);
    const bool is_finite =
        std::ranges::count_if(tensor.as<float>(), [](float weight) { return std::abs(weight) < INFINITY; }) == size;
    const bool has_many_rows = is_tall(node->output(), graph, machine);
    Prepared& ready = prepared[node];
    if (is_finite && has_many_rows) ready.winograd = choose_winograd_form(machine, *node, weight_bytes);
    ready.skips_zeros = is_finite && !ready.winograd && may_skip_zeros(*node, tensor.as<float>());
    pack_operand(*node, std::move(tensor), ready, has_many_rows, machine, weights);
  }
}

Lowering::Lowering(Graph& graph, const Machine& cpu, WeightStore& weights) : machine(cpu), store(weights) {
  pack_weights(graph, weights);
  graph.compute_constants();
  epilogues = Epilogues(graph);

  for (Node* node : graph.nodes()) {
    Value* product = node->output();
    if (product->known != Value::at_run || product->dtype() != DType::f32) continue;
    if (const auto* layer = op_as<op::Recurrent>(node->op); layer && has_kernel(*layer, *node)) {
      const Index size = node->inputs[op::Recurrent::weights]->dim(-1).value();
      const Index abreast = prepared[node].abreast =
          layer->has_lengths ? 1 : weights.side_by_side(std::ssize(layer->directions), size);
      prepared[node].weights =
          weights.pack_recurrent(node->inputs[op::Recurrent::weights]->tensor(),
                                 layer->reset_after_product ? node->inputs[op::Recurrent::extras]->tensor() : Tensor(),
                                 layer->gates(), abreast);
    }
    if (!op_as<op::MatMul>(node->op) && !op_as<op::Conv>(node->op)) continue;

    Prepared& ready = prepared[node];
    const Dim columns = product->dim(column_axis(product).value_or(0));
    const auto packed = [&](Value* constant) {
      return constant ? weights.pack_columns(constant->tensor(), columns.value()) : nullptr;
    };
    if (columns.is_constant()) {
      ready.bias = packed(epilogues.take_per_column(product, Binary::add));
      if (ready.weights && graph.next_states.empty() && is_tall(product, graph, machine))
        ready.addend = epilogues.take_addend(product);
      ready.slope = packed(epilogues.take_per_column(product, Binary::leaky));
      ready.low = epilogues.take_limit(product, Binary::max).value_or(ready.low);
      ready.high = epilogues.take_limit(product, Binary::min).value_or(ready.high);
    }
    ready.result = epilogues.result_of(node);
  }
}

}  // namespace legato::cpu
