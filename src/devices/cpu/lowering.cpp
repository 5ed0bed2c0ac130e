#include "devices/cpu/lowering.hpp"

#include <cmath>

#include "graph/patterns.hpp"

namespace legato::cpu {
namespace {

using op::Binary;

/// Fewer weights than this stay in the first-level cache.
constexpr Index kFewestStreamed = 8192;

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

/// Whether a ReLU made a product's input, and it has enough weights to gain from that.
bool may_skip_zeros(const Node& node, Index weights) {
  constexpr Index kFewestWeights = 4096;
  const Value* x = node.inputs[0];
  while (moves(x->node->op, 0) || x->made_by<op::Pad>() || x->made_by<op::Pool>()) x = x->input(0);
  if (const auto capped = match_constant(x, Binary::min)) x = capped->variable;
  const auto floor = match_constant(x, Binary::max);
  return floor && single_value(*floor->constant) == 0 && weights >= kFewestWeights;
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

bool takes_levels(const Node& node) { return op::multiplies_levels(node.inputs[0]->dtype(), node.inputs[1]->dtype()); }

bool is_depthwise(const Node& node) {
  const auto* conv = op_as<op::Conv>(node.op);
  return conv && !takes_levels(node) && cpu::is_depthwise(*conv, node.inputs[1]->type.extents());
}

/// Of a product's dense weights.
View matrices_of(const Node& node, const Extents& shape, const Prepared& ready) {
  View dense{0, 0, shape, dense_strides(shape)};
  if (ready.winograd) return dense;
  const auto* conv = op_as<op::Conv>(node.op);
  return conv ? as_matrices(*conv, dense, is_depthwise(node)) : as_matrices(op::MatMul(), dense);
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
  return {ready.is_narrow, static_cast<Index>(ready.arithmetic), ready.skips_zeros, winograd};
}

Packing in_own_order(Packing packing, const View& matrices) {
  packing.unpack = [stacked = packing.unpack, matrices](Builder& b) {
    return b.transpose(b.reshape(stacked(b), {matrices.extents.begin(), matrices.extents.end()}), matrices.order());
  };
  return packing;
}

Packing pack_integers(const Machine& machine, const Node& node, const Tensor& tensor, Prepared& ready,
                      WeightStore& weights) {
  ready.arithmetic = tensor.dtype() == DType::i8 && machine.has_integer_dots ? Arithmetic::bytes : Arithmetic::pairs;
  const View matrices = matrices_of(node, tensor.shape(), ready);
  return in_own_order(weights.pack_integers(tensor, matrices, ready.arithmetic), matrices);
}

Arithmetic arithmetic_for(const Machine& machine, const Node& node, const Prepared& ready, const PerAxis& matrices,
                          bool has_many_rows) {
  const auto* conv = op_as<op::Conv>(node.op);
  const Index depth = matrices[1] * matrices[2];
  const bool joins_taps = conv && !ready.winograd && conv->groups == 1 && conv->windows.back().dilation == 1;
  const Index runs = matrices[1] / (joins_taps ? conv->windows.back().size : 1);
  // Gathering short runs from under the taps would cost more than it gains.
  // One channel is usually a waveform under a bank of filters, whose quiet bands a logarithm then magnifies.
  const Index run = takes_dots(machine.narrowest()) && matrices[2] > 1 ? depth / runs : matrices[2];
  if (conv && (is_depthwise(node) || run < (machine.algorithms == Machine::eager ? 2 : machine.kernels.lanes)))
    return Arithmetic::plain;
  if (has_many_rows) {
    // A step that narrows its rows also starts later, which a few microseconds of work cannot make up for.
    constexpr double kLeastWork = 150'000;
    const Arithmetic best = machine.arithmetic_for(depth, matrices[3], runs);
    const double work =
        product(part(node.outputs[0].shape(), 1, node.outputs[0].rank())).highest() * static_cast<double>(depth);
    return takes_dots(best) && work < kLeastWork && machine.algorithms != Machine::eager ? Arithmetic::plain : best;
  }
  // Few rows wait for their weights. Skipping those that meet zeros saves more than narrow ones do.
  return depth * matrices[3] >= kFewestStreamed && !ready.skips_zeros ? machine.narrowest() : Arithmetic::plain;
}

/// As f16, if they are that already or the precision lets them be rounded.
std::optional<Tensor> halves_of(const Machine& machine, const Tensor& weights) {
  return machine.precision != Arithmetic::plain && weights.size() >= kFewestStreamed ? rounded_to_halves(weights)
                                                                                     : as_exact_halves(weights);
}

Packing pack_product(const Machine& machine, Index weight_bytes, const Node& node, Tensor tensor, Prepared& ready,
                     bool has_many_rows, WeightStore& weights) {
  const Index size = tensor.size();
  const bool is_finite = are_finite(tensor.as<float>());
  if (is_finite && has_many_rows) ready.winograd = choose_winograd_form(machine, node, weight_bytes);
  ready.skips_zeros = is_finite && !ready.winograd && !is_depthwise(node) && may_skip_zeros(node, size);
  if (ready.winograd) tensor = ready.winograd->transformed(tensor);
  const View matrices = matrices_of(node, tensor.shape(), ready);
  if (is_finite) ready.arithmetic = arithmetic_for(machine, node, ready, matrices.extents, has_many_rows);
  const bool may_narrow = !ready.winograd && !takes_dots(ready.arithmetic) && !is_depthwise(node) &&
                          (size >= kFewestHalves || machine.algorithms == Machine::eager);
  const std::optional<Tensor> halves = !may_narrow     ? std::nullopt
                                       : has_many_rows ? as_exact_halves(tensor)
                                                       : halves_of(machine, tensor);
  ready.is_narrow = halves.has_value();

  std::optional<Packing> packing;
  if (takes_dots(ready.arithmetic)) packing = weights.pack_dots(tensor, matrices, ready.arithmetic);
  if (ready.arithmetic == Arithmetic::crossed) packing = weights.pack_crossed(tensor, matrices, ready.is_narrow);
  if (!packing) {
    ready.arithmetic = Arithmetic::plain;
    packing = weights.pack_matrices(halves.value_or(tensor), matrices);
  }
  if (ready.winograd) return {packing->block};
  return in_own_order(*packing, matrices);
}

Packing pack_recurrent(const Machine& machine, const Node& node, const Tensor& tensor, Prepared& ready,
                       WeightStore& weights) {
  const auto& layer = *op_as<op::Recurrent>(node.op);
  const std::optional<Tensor> halves =
      tensor.shape()[2] > machine.kernels.lanes ? halves_of(machine, tensor) : std::nullopt;
  ready.is_narrow = halves.has_value();
  const bool has_bias = layer.cell == op::Recurrent::gru && layer.reset_after_product;
  return weights.pack_recurrent(halves.value_or(tensor),
                                has_bias ? node.inputs[op::Recurrent::extras]->tensor() : Tensor(), layer.gates(),
                                ready.abreast);
}

}  // namespace

Index Lowering::take_form(const Node& node, const Extents& form, Prepared& ready) const {
  const std::vector<WinogradForm> forms = winograd_forms(node);
  require(form.size() == 4 && form[1] >= 0 && form[1] <= static_cast<Index>(Arithmetic::pairs) &&
              form[3] < std::ssize(forms),
          "its weights cannot be in the form {}", form);
  ready.is_narrow = form[0] != 0;
  ready.arithmetic = static_cast<Arithmetic>(form[1]);
  ready.skips_zeros = form[2] != 0;
  Extents shape = node.inputs[1]->type.extents();
  if (const auto* layer = op_as<op::Recurrent>(node.op)) {
    require(!ready.is_narrow || shape[2] > machine.kernels.lanes, "its weights cannot be narrow");
    return shape[0] / ready.abreast * store.recurrent_size(shape[2], layer->gates(), ready.is_narrow);
  }
  if (form[3] >= 0) ready.winograd = forms[form[3]];
  require(!(is_depthwise(node) && (ready.is_narrow || ready.takes_chunks() || ready.skips_zeros)) &&
              !(ready.winograd && ready.is_narrow) && is_whole(ready.arithmetic) == takes_levels(node) &&
              !(takes_levels(node) && (ready.winograd || ready.is_narrow)),
          "its weights cannot be in the form {}", form);
  if (ready.winograd) shape = {ready.winograd->points(), ready.winograd->groups(), shape[1], shape[0]};
  const PerAxis extents = matrices_of(node, shape, ready).extents;
  return extents[0] * packed_size(ready, extents[1] * extents[2], extents[3]);
}

void Lowering::pack_weights(Graph& graph, WeightStore& weights) {
  std::vector<std::pair<Index, Node*>> by_size;
  for (Node* node : graph.nodes()) {
    if (!has_weights(*node) || (node->output()->dtype() != DType::f32 && !takes_levels(*node))) continue;
    const Index size = product(node->inputs[1]->shape()).value();
    weight_bytes += size * Index{sizeof(float)};
    const auto* layer = op_as<op::Recurrent>(node->op);
    if (size > 0 && (!layer || has_kernel(*layer, *node))) by_size.emplace_back(size, node);
  }
  // The copies on the way are then small by the time that memory is full.
  std::ranges::stable_sort(by_size, std::greater(), [](const auto& entry) { return entry.first; });
  weights.expect(weight_bytes);
  Index saved_bytes = 0;
  Index swollen_bytes = 0;
  std::vector<std::shared_ptr<Packing>> swollen;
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
      Tensor tensor = graph.take_constant(*node, 1);
      const bool are_halves_to_save =
          packing && op_as<op::Conv>(node->op) && !takes_levels(*node) && as_exact_halves(tensor);
      if (!packing) packing = std::make_shared<Packing>();
      const Machine own = machine.for_layer(node->name);
      *packing = layer                 ? pack_recurrent(own, *node, tensor, ready, weights)
                 : takes_levels(*node) ? pack_integers(own, *node, tensor, ready, weights)
                                       : pack_product(own, weight_bytes, *node, std::move(tensor), ready,
                                                      is_tall(node->output(), graph, own), weights);
      packing->is_rounded =
          own.precision != Arithmetic::plain && !takes_levels(*node) && ready.weight_size() < Index{sizeof(float)};
      packing->form = form_of(*node, ready);
      if (are_halves_to_save && ready.winograd)
        swollen_bytes += static_cast<Index>(swollen.emplace_back(packing)->block.bytes());
    }
    weights.note(ready.arithmetic);
    ready.weights = packing->block.as<float>().data();
    saved_bytes += (Index{sizeof(float)} - ready.weight_size()) * size;
  }
  weights.expect(0);
  weight_bytes -= saved_bytes;
  // A model's f16 weights stay so in its file, where Winograd's form would make them eight times as large.
  is_saved_whole = swollen_bytes <= weight_bytes / 2;
  for (const auto& packing : swollen)
    if (!is_saved_whole) packing->form.clear();
}

void Lowering::take_rescale(const Value* product, Prepared& ready, WeightStore& weights) {
  const bool is_whole = product->dtype() == DType::i32;
  const Index columns = product->dim(column_axis(product).value()).value();
  if (!is_whole && !epilogues.leads_to_levels(product)) return;
  if (is_whole && !epilogues.take_cast_to_reals(product)) return;
  Value* scale = epilogues.take_per_column(product, Binary::mul);
  Value* offset = is_whole ? epilogues.take_per_column(product, Binary::add) : nullptr;
  Rescale rescale{.result = Rescale::reals};
  rescale.low = epilogues.take_limit(product, Binary::max).value_or(-INFINITY);
  rescale.high = epilogues.take_limit(product, Binary::min).value_or(INFINITY);
  const Tensor factors = scale ? scale->tensor() : Tensor::scalar(1.0F);
  if (const auto zero = epilogues.take_quantize(product)) {
    rescale.result = Rescale::levels;
    rescale.zero = *zero;
    for (float* limit : {&rescale.low, &rescale.high}) *limit = std::clamp(*limit, -*zero, UINT8_MAX - *zero);
    if (const auto sum = is_whole ? epilogues.take_added_levels(product) : std::nullopt) {
      ready.addend = sum->second;
      std::tie(rescale.own, rescale.other, rescale.shift) =
          std::tuple(sum->first.left, sum->first.right, sum->first.offset);
    }
    if (is_whole && epilogues.take_cast_to_reals(product)) rescale.result = Rescale::levels_as_reals;
  }
  rescale.scale = address_of(weights.pack_columns(factors, columns));
  if (offset) rescale.offset = address_of(weights.pack_columns(offset->tensor(), columns));
  ready.rescale = rescale;
  ready.scale = factors;
}

Lowering::Lowering(Graph& graph, const Machine& cpu, WeightStore& weights) : machine(cpu), store(weights) {
  pack_weights(graph, weights);
  graph.compute_constants();
  epilogues = Epilogues(graph);

  for (Node* node : graph.nodes()) {
    Value* product = node->output();
    if (!op_as<op::MatMul>(node->op) && !op_as<op::Conv>(node->op)) continue;
    if (product->known != Value::at_run || (product->dtype() != DType::f32 && !prepared.contains(node))) continue;

    Prepared& ready = prepared[node];
    const Dim columns = product->dim(column_axis(product).value_or(0));
    const auto packed = [&](Value* constant) {
      return constant ? weights.pack_columns(constant->tensor(), columns.value()) : nullptr;
    };
    if (columns.is_constant()) {
      ready.bias = packed(epilogues.take_per_column(product, Binary::add));
      if (ready.weights && (takes_levels(*node) || is_depthwise(*node))) take_rescale(product, ready, weights);
    }
    if (columns.is_constant() && !takes_levels(*node) && ready.rescale.result == Rescale::sums) {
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
