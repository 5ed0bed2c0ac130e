// Batches smaller than the one that a program was compiled for.
#include "runtime/engine.hpp"
#include "runtime/formats.hpp"

namespace legato::detail {
namespace {

/// A file with a fixed batch may rest on it anywhere. It does not if it could stream along that axis with nothing to
/// remember.
void require_independent_items(const Model& model, const Options& options, Index batch) {
  const Signature signature(model.source(), options);
  auto trace = signature.probe();
  if (!trace) fail("what it does depends on the inputs' values");
  const Streamed streamed = stream_along_time(std::move(trace->graph), trace->endless_guards, signature.time().value(),
                                              signature.stream_symbol() + 1);
  Symbols full;
  full.set(signature.time().value().last_symbol(), batch);
  require(streamed.timeline.is_usual(full), "what it does depends on the batch");
  require(streamed.timeline.has_one_clock() && streamed.kept.size() == signature.inputs.size() &&
              !contains(streamed.time_axes, std::nullopt),
          "its items depend on each other");
}

}  // namespace

const Engine& Engine::smaller_batches(const TensorView& first) const {
  const std::scoped_lock lock(smaller_mutex_);
  if (smaller_) return *smaller_;
  Options options = options_;
  for (const Port& input : signature_.inputs)
    if (!input.shape.value().empty() && input.shape.value()[0].size == batch_) options.time_axis[input.name] = 0;
  try {
    const Port& leader = signature_.inputs[0];
    const Port& declared = model_.inputs()[find_port(model_.inputs(), leader.name, "input")];
    const auto format = options.formats.find(leader.name);
    const Port held = format == options.formats.end() ? declared : as_held(declared, format->second);
    if (!held.shape || (*held.shape)[0].size) require_independent_items(model_, options, batch_);
    smaller_ = std::make_unique<const Engine>(model_, options, this);
  } catch (const Error&) {
    fail("input '{}' must be {}, not {}: the file may rest on the length of its first axis", signature_.inputs[0].name,
         to_string(signature_.inputs[0]), first);
  }
  return *smaller_;
}

}  // namespace legato::detail
