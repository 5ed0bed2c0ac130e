// The part of the engine that only programs with a time axis use.
#include "runtime/engine.hpp"

namespace legato::detail {

/// A device lays the states out for the first plan that it binds, which had better not be one in which nothing happens.
void Engine::bind_usual_step() {
  const Timeline& times = *timeline();
  std::vector<Extents> shapes;

  std::vector<TensorView> inputs;
  for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
    const Port& port = signature_.inputs[i];
    Extents& shape = shapes.emplace_back(unset_shape(signature_.states.size() + i));
    if (port.time_axis) shape[*port.time_axis] = times.period();
    inputs.emplace_back(port.dtype, shape, nullptr);
  }
  Extents timing;
  times.time_step(times.settled(), times.period(), timing);
  try {
    opening_ = bind({inputs, timing}, unset_layout_->types());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a length of 1 for each open axis was only a guess
  }
}

std::shared_ptr<Variant> Engine::timed_variant(const Call& call, Types states, Symbols& symbols) const {
  require(
      passes(step_->guards, symbols),
      "the model takes another path than the one that was made to stream; give these shapes and values when compiling");
  for (std::size_t i = signature_.states.size(); i < states.size(); ++i) {
    const Type due = outline_.initial_type(i, symbols);
    require(states[i] == due, "only the length along time may change within a sequence, but {} became {}", states[i],
            due);
  }
  timeline()->set_symbols(call.timing, symbols);
  if (!call.end) return step_;
  symbols.set(signature_.time().value().last_symbol(), *call.end);
  if (!finish_) finish_ = lower({.draft = blueprint_->finish()}, signature_.final_outputs.size());
  return finish_;
}

}  // namespace legato::detail
