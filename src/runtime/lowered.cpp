#include "runtime/lowered.hpp"

namespace legato {

Lowered::Lowered(Draft draft, Device& device, const Dim& streams)
    : arguments_(draft.arguments), outputs_(draft.outputs), next_states_(draft.next_states) {
  if (draft.is_cached()) {
    executable_ = device.restore(std::move(draft), streams);
    return;
  }
  device.saturations.attach(draft.graph());
  executable_ = device.lower(std::move(draft.graph()), streams);
}

Regions Lowered::checked_regions(Symbols& symbols, Types inputs, Types states, Index streams) const {
  require(next_states_ == std::ssize(states), "the graph has {} states, not {}", next_states_, states.size());
  for (const op::Input& argument : arguments_) {
    const Types given = argument.is_state ? states : inputs;
    require(argument.index >= 0 && argument.index < std::ssize(given), "the graph reads a value that it is not given");
    const Type& type = given[argument.index];
    const auto agrees = [&](const Dim& own, const Dim& size) { return own.evaluate(symbols) == size; };
    require(type.dtype == argument.type.dtype && std::ranges::equal(argument.type.shape, type.shape, agrees),
            "a value is {} where {} was expected", type, argument.type);
  }
  return {static_cast<int>(inputs.size()), outputs_, static_cast<int>(streams)};
}

}  // namespace legato
