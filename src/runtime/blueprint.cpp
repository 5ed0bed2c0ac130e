#include "runtime/blueprint.hpp"

#include <cmath>

namespace legato {

Index Outline::batch() const {
  const auto has_time = [](const Port& input) { return input.time_axis.has_value(); };
  if (!sizings.empty() || ports.inputs.empty() || std::ranges::any_of(ports.inputs, has_time)) return 0;
  const std::span<const Axis> axes = axes_of(ports.inputs[0]);
  return axes.size() > 1 ? axes[0].size.value_or(0) : 0;
}

bool Outline::may_stage() const {
  return !timeline && !asks_if_fresh &&
         std::ranges::all_of(sizings, [](const StateSizing& state) { return state.growing.empty(); });
}

std::vector<Type> Outline::initial_types(Symbols& symbols) const {
  std::vector<Type> types;
  for (std::size_t i = 0; i < sizings.size(); ++i) types.push_back(initial_type(i, symbols));
  return types;
}

Type Outline::initial_type(std::size_t state, Symbols& symbols) const {
  Type type = sizings[state].initial;
  for (Dim& dim : type.shape) dim = std::max<Index>(dim.evaluate(symbols), 0);
  return type;
}

void Outline::after_reading() const {
  const std::size_t own = ports.states.size();
  require(timeline ? !asks_if_fresh && sizings.size() >= own + ports.inputs.size() : sizings.size() == own,
          "it sizes {} states", sizings.size());
  for (std::size_t i = 0; i < own + (timeline ? ports.inputs.size() : 0); ++i) {
    const Port& port = i < own ? ports.states[i] : ports.inputs[i - own];
    require(sizings[i].initial.dtype == port.dtype && sizings[i].initial.shape.size() == axes_of(port).size(),
            "'{}' cannot start as {}", port.name, sizings[i].initial);
  }
  for (const Port& state : ports.states)
    require(!state.scale || (state.dtype == DType::i16 && std::isnormal(*state.scale)),
            "state '{}' cannot have its scale", state.name);
  for (const auto& [state, value] : initial_states)
    require(std::cmp_less(state, own) && state >= 0, "there is no state {}", state);
  if (!timeline) return;
  require(Signature(ports).time().has_value(), "no input has a time axis");
  for (const Port& port : joined(ports.outputs, ports.final_outputs))
    require(port.shape && port.time_axis.value_or(0) >= 0 && port.time_axis < std::ssize(*port.shape),
            "output '{}' lacks an axis", port.name);
}

std::shared_ptr<Device> Settings::open() const {
  require(threads >= 0, "the number of threads cannot be {}", threads);
  require(weights == "f32" || weights == "f16", "weights are kept as f32 or f16, not as '{}'", weights);
  const std::shared_ptr<Device> opened = open_device(device, device_options, is_fixed() ? "f32" : precision);
  for (const auto& [layer, own] : layer_precisions) opened->set_precision(layer, own);
  if (weights == "f16") opened->keep_weights_small();
  return opened;
}

}  // namespace legato
