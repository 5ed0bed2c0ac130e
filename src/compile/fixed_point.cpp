#include "compile/calibration.hpp"
#include "compile/compile.hpp"
#include "compile/model_blueprint.hpp"
#include "compile/one_graph.hpp"
#include "fixed/convert.hpp"
#include "fixed/spell_out.hpp"
#include "graph/elements.hpp"
#include "graph/hash.hpp"
#include "runtime/fixed_states.hpp"

namespace legato {
namespace {

/// Of a state about which neither the options nor the samples say anything.
constexpr double kUsualRange = INT16_MAX / 2048.0;

void require_valid(const Options& options, const Ports& ports) {
  const FixedOptions& own = options.fixed;
  require(options.weights == "f32", "fixed point has weights of its own, which cannot be {}", options.weights);
  require(own.weight_bits == 8 || own.weight_bits == 16, "weights have 8 or 16 bits, not {}", own.weight_bits);
  require(own.table_error >= 1.0 / INT16_MAX && own.table_error < 1,
          "a table's error must be from {:.2g}, which is one step, to below 1, not {}", 1.0 / INT16_MAX,
          own.table_error);
  require(own.table_segments > 0, "a table cannot have {} segments", own.table_segments);
  const auto is_usable = [](double number) { return number >= 1e-25 && number <= 1e25; };
  for (const auto& [name, scale] : own.input_scales) {
    const Port& input = ports.inputs[find_port(ports.inputs, name, "input")];
    require(is_usable(scale), "the scale of input '{}' must be positive and finite (1e-25 to 1e25), not {}", name,
            scale);
    require(is_float(input.dtype), "input '{}' is {}, which is taken as it is; its format can give it a scale", name,
            input.dtype);
  }
  for (const auto& [name, range] : own.state_ranges) {
    find_port(ports.states, name, "state");
    require(is_usable(range), "the range of state '{}' must be positive and finite (1e-25 to 1e25), not {}", name,
            range);
  }
}

/// The graph that a new stream's call takes.
Trace trace_for(const ModelBlueprint& model, const Sample& sample) {
  const Signature signature(model.outline.ports);
  for (const auto& [name, tensor] : sample) signature.find_input(name);
  std::vector<TensorView> inputs;
  for (const Port& input : signature.inputs) {
    require(sample.contains(input.name), "input '{}' is missing", input.name);
    inputs.push_back(sample.at(input.name));
  }
  Symbols symbols = signature.read_inputs(inputs);
  signature.read_states(model.outline.initial_types(symbols), symbols);
  return model.trace_for(symbols);
}

double largest_in(const Tensor& tensor) {
  double largest = 0;
  for (const double x : Elements<double>(tensor)) largest = std::max(largest, std::abs(x));
  return largest;
}

/// Some cells of an LSTM count up for ever. No range would hold them, and a wide one would cost all others their
/// precision, so a state that keeps growing gets the narrowest that leaves the outputs alone, if there is one.
void limit_counters(Calibration& calibration, std::span<const Sample> samples, Calibration::Ranges& ranges) {
  constexpr double kHarmless = 1e-3;
  const std::size_t given = ranges.size();
  for (const auto& [name, extent] : calibration.states) {
    if (ranges.contains(name) || extent.largest() < fixed::kHeadroom * extent.early) continue;
    for (double range = kUsualRange; range < extent.largest(); range *= 2) {
      ranges[name] = range;
      if (calibration.harm_of(samples, ranges) <= kHarmless) break;
      ranges.erase(name);
    }
  }
  if (ranges.size() > given) calibration.run(samples, ranges);
}

/// The largest magnitude that each state starts with or that steps gave it.
std::vector<double> state_peaks(const Outline& outline, const Calibration& calibration) {
  std::vector<double> peaks;
  for (int i = 0; const Port& state : outline.ports.states) {
    const Calibration::Extent extent = calibration.states.at(state.name);
    const auto initial = outline.initial_states.find(i++);
    peaks.push_back(
        std::max({extent.largest(), initial == outline.initial_states.end() ? 0 : largest_in(initial->second)}));
  }
  return peaks;
}

/// Gives the ports their scales, and makes the states integers.
void settle_ports(Outline& outline, const Graph& graph, const std::vector<fixed::Scale>& scales) {
  Ports& ports = outline.ports;
  const auto scale_of = [&](const Value& value) { return static_cast<float>(scales[value.id].steps); };
  for (const Node* node : graph.nodes())
    if (const auto* input = op_as<op::Input>(node->op))
      (input->is_state ? ports.states : ports.inputs)[input->index].scale = scale_of(node->outputs[0]);
  for (std::size_t i = 0; i < ports.outputs.size(); ++i)
    if (graph.outputs[i]->known == Value::at_run) ports.outputs[i].scale = scale_of(*graph.outputs[i]);
  for (int i = 0; Port & state : ports.states) {
    const float scale = state.scale.value();
    state.dtype = outline.sizings[i].initial.dtype = DType::i16;
    if (const auto initial = outline.initial_states.find(i++); initial != outline.initial_states.end())
      initial->second = within([&] { return fmt::format("the start of state '{}'", state.name); },
                               [&] { return to_steps(initial->second, scale); });
    ports.fingerprint = hash_bytes(std::as_bytes(std::span(&scale, 1)), ports.fingerprint);
  }
}

}  // namespace

std::shared_ptr<Blueprint> fixed_point_blueprint(const Model& model, const Options& options,
                                                 const LayerPrecisions& layer_precisions) {
  require(options.time_axis.empty(),
          "fixed point cannot be given a time axis; it takes a model with states of its own");
  const ModelBlueprint reals(model, options, false);
  Outline outline = reals.outline;
  require(!outline.asks_if_fresh, "fixed point cannot compute what a state starts as");
  require_valid(options, outline.ports);
  const bool has_samples = !options.samples.empty();
  const std::vector<Sample> samples =
      has_samples ? options.samples : made_up_samples(outline.ports.inputs, options.fixed);

  Trace trace = within([] { return "sample 0"; }, [&] { return trace_for(reals, samples.front()); });
  fixed::spell_out(trace.graph);
  const std::vector<fixed::Layer> layers = fixed::find_layers(trace.graph);
  Calibration calibration(outline, trace.guards, trace.graph, layers);
  Calibration::Ranges ranges = options.fixed.state_ranges;
  calibration.run(has_samples ? std::span(samples) : std::span(samples).first(1), ranges);
  if (has_samples) limit_counters(calibration, samples, ranges);

  // The layers that read a state must be ready for all that it can be set to, even if the samples never moved it.
  Calibration::Ranges stirred;
  const std::vector<double> peaks = state_peaks(outline, calibration);
  for (std::size_t i = 0; Port & state : outline.ports.states) {
    const double range = peaks[i++] * fixed::kHeadroom;
    const Calibration::Extent extent = calibration.states.at(state.name);
    if (!has_samples || extent.low >= extent.high)
      stirred[state.name] = ranges.try_emplace(state.name, std::max(kUsualRange, range)).first->second;
    state.scale = fixed::scale_for(ranges.contains(state.name) ? ranges[state.name] * -INT16_MIN / INT16_MAX : range);
  }
  if (!has_samples || !stirred.empty()) calibration.stir(samples, stirred);

  for (const fixed::Layer& layer : layers) {
    const auto* input = layer.result->made_by<op::Input>();
    if (!input) continue;
    fixed::Demand& demand = calibration.demands[layer.result->id];
    const Port& port = (input->is_state ? outline.ports.states : outline.ports.inputs)[input->index];
    if (input->is_state) demand = {peaks[input->index], ranges.contains(port.name) ? port.scale.value() : 0};
    else if (!is_float(port.dtype)) demand.scale = 1;
    else if (options.fixed.input_scales.contains(port.name))
      demand.scale = static_cast<float>(options.fixed.input_scales.at(port.name));
  }
  const std::vector<fixed::Scale> scales = fixed::solve_scales(trace.graph, layers, calibration.demands);
  settle_ports(outline, trace.graph, scales);
  return std::make_shared<OneGraph>(
      outline, trace.guards,
      fixed::convert({trace.graph, layers, scales, outline.ports.states, options.fixed, layer_precisions}));
}

}  // namespace legato
