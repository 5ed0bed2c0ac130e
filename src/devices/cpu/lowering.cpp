#include "devices/cpu/lowering.hpp"

#include <cmath>

#include "graph/patterns.hpp"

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
  return (layer.cell == op::Recurrent::gru && layer.reset_after_product) ||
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

/// Of a product's dense weights.
View matrices_of(const Node& node, const Extents& shape, const Prepared& ready) {
  const View dense{0, 0, shape, dense_strides(shape)};
  if (ready.winograd) return dense;
  const auto* conv = op_as<op::Conv>(node.op);
  return conv ? as_matrices(*conv, dense) : as_matrices(op::MatMul(), dense);
}

bool is_depthwise(const Node& node) {
  const auto* conv = op_as<op::Conv>(node.op);
  return conv && cpu::is_depthwise(*conv, node.inputs[1]->type.extents());
}

/// Where a compiled file has or wants the packed form of some weights.
std::shared_ptr<Packing> packing_of(const Value* weights) {
  while (weights->made_by<op::Reshape>()) weights = weights->input(0);
  const auto* stored = weights->made_by<op::Stored>();
  return stored ? stored->packing : nullptr;
}

Extents form_of(const Node& node, const Prepared& ready) {
  const std::vector<WinogradForm> forms = winograd_forms(node);
  const Index winograd = ready.winograd ? std::ranges::find(forms, *ready.winograd) - forms.begin() : -1;
  return {ready.is_narrow, ready.is_crossed, ready.skips_zeros, winograd};
}

}  // namespace

Index Lowering::take_form(const Node& node, const Extents& form, Prepared& ready) const {
  const std::vector<WinogradForm> forms = winograd_forms(node);
  require(form.size() == 4 && form[3] < std::ssize(forms), "its weights cannot be in the form {}", form);
  ready.is_narrow = form[0] != 0;
  ready.is_crossed = form[1] != 0;
  ready.skips_zeros = form[2] != 0;
  Extents shape = node.inputs[1]->type.extents();
  if (const auto* layer = op_as<op::Recurrent>(node.op)) {
    require(!ready.is_narrow || shape[2] > machine.kernels.lanes, "its weights cannot be narrow");
    return shape[0] / ready.abreast * store.recurrent_size(shape[2], layer->gates(), ready.is_narrow);
  }
  if (form[3] >= 0) ready.winograd = forms[form[3]];
  require(!(is_depthwise(node) && (ready.is_narrow || ready.is_crossed || ready.skips_zeros)) &&
              !(ready.winograd && ready.is_narrow),
          "its weights cannot be in the form {}", form);
  if (ready.winograd) shape = {ready.winograd->points(), ready.winograd->groups(), shape[1], shape[0]};
  const PerAxis extents = matrices_of(node, shape, ready).extents;
  return extents[0] * packed_size(ready, extents[1] * extents[2], extents[3]);
}

Packing Lowering::pack_product(const Node& node, Tensor tensor, Prepared& ready, bool has_many_rows,
                               WeightStore& weights) const {
  const Index size = tensor.size();
  const bool is_finite = are_finite(tensor.as<float>());
  if (is_finite && has_many_rows) ready.winograd = choose_winograd_form(machine, node, weight_bytes);
  ready.skips_zeros = is_finite && !ready.winograd && !is_depthwise(node) && may_skip_zeros(node, tensor.as<float>());
  const bool may_narrow =
      !ready.winograd && !is_depthwise(node) && (size >= kFewestHalves || machine.algorithms == Machine::eager);
  const std::optional<Tensor> halves = may_narrow ? as_exact_halves(tensor) : std::nullopt;
  ready.is_narrow = halves.has_value();

  if (ready.winograd) tensor = ready.winograd->transformed(tensor);
  const View matrices = matrices_of(node, tensor.shape(), ready);
  // Gathering short runs from under the taps would cost more than crossing gains. That also rules out depthwise layers.
  const bool has_short_runs =
      op_as<op::Conv>(node.op) &&
      node.inputs[1]->dim(1).value() < (machine.algorithms == Machine::eager ? 2 : machine.kernels.lanes);
  std::optional<Packing> packing;
  if (has_many_rows && !has_short_runs &&
      machine.should_cross(matrices.extents[1] * matrices.extents[2], matrices.extents[3]))
    packing = weights.pack_crossed(tensor, matrices, ready.is_narrow);
  ready.is_crossed = packing.has_value();
  if (!packing) packing = weights.pack_matrices(halves.value_or(tensor), matrices);
  if (ready.winograd) return {packing->block};
  packing->unpack = [stacked = packing->unpack, matrices](Builder& b) {
    return b.transpose(b.reshape(stacked(b), {matrices.extents.begin(), matrices.extents.end()}), matrices.order());
  };
  return *packing;
}

Packing Lowering::pack_recurrent(const Node& node, const Tensor& tensor, Prepared& ready, WeightStore& weights) const {
  const auto& layer = *op_as<op::Recurrent>(node.op);
  const std::optional<Tensor> halves =
      tensor.shape()[2] > machine.kernels.lanes ? as_exact_halves(tensor) : std::nullopt;
  ready.is_narrow = halves.has_value();
  const bool has_bias = layer.cell == op::Recurrent::gru && layer.reset_after_product;
  return weights.pack_recurrent(halves.value_or(tensor),
                                has_bias ? node.inputs[op::Recurrent::extras]->tensor() : Tensor(), layer.gates(),
                                ready.abreast);
}

void Lowering::pack_weights(Graph& graph, WeightStore& weights) {
  std::vector<std::pair<Index, Node*>> by_size;
  for (Node* node : graph.nodes()) {
    if (!has_weights(*node) || node->output()->dtype() != DType::f32) continue;
    const Index size = product(node->inputs[1]->shape()).value();
    weight_bytes += size * Index{sizeof(float)};
    const auto* layer = op_as<op::Recurrent>(node->op);
    if (size > 0 && (!layer || has_kernel(*layer, *node))) by_size.emplace_back(size, node);
  }
  // The copies on the way are then small by the time that memory is full.
  std::ranges::stable_sort(by_size, std::greater(), [](const auto& entry) { return entry.first; });
  weights.expect(weight_bytes);
  Index saved_bytes = 0;
  for (const auto& [size, node] : by_size) {
    Prepared& ready = prepared[node];
    const auto* layer = op_as<op::Recurrent>(node->op);
    if (layer && !layer->has_lengths)
      ready.abreast = weights.side_by_side(std::ssize(layer->directions), node->inputs[1]->dim(-1).value());
    std::shared_ptr<Packing> packing = packing_of(node->inputs[1]);
    if (packing && !packing->form.empty()) {
      within([&, &own = *node] { return own.name; },
             [&, &own = *node] { weights.adopt(packing->block, take_form(own, packing->form, ready)); });
      graph.replace_constant(*node, 1, {node->inputs[1]->type, nullptr});
    } else {
      if (!packing) packing = std::make_shared<Packing>();
      Tensor tensor = graph.take_constant(*node, 1);
      *packing = layer
                     ? pack_recurrent(*node, tensor, ready, weights)
                     : pack_product(*node, std::move(tensor), ready, is_tall(node->output(), graph, machine), weights);
      packing->form = form_of(*node, ready);
    }
    ready.weights = packing->block.as<float>().data();
    saved_bytes += ready.is_narrow ? 2 * size : 0;
  }
  weights.expect(0);
  weight_bytes -= saved_bytes;
}

Lowering::Lowering(Graph& graph, const Machine& cpu, WeightStore& weights) : machine(cpu), store(weights) {
  pack_weights(graph, weights);
  graph.compute_constants();
  epilogues = Epilogues(graph);

  for (Node* node : graph.nodes()) {
    Value* product = node->output();
    if (product->known != Value::at_run || product->dtype() != DType::f32) continue;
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
