#include "compile/model_blueprint.hpp"

#include "compile/formats.hpp"
#include "compile/state_sizing.hpp"
#include "rewrite/halves.hpp"
#include "rewrite/rewrite.hpp"
#include "rewrite/state_split.hpp"
#include "rewrite/stretches.hpp"
#include "runtime/routine.hpp"

namespace legato {
namespace {

/// Takes the trace's graph.
Streamed streamed_from(std::optional<Trace>& trace, const Tracer& tracer) {
  if (!trace)
    fail("it cannot stream, since what it does depends on the inputs' shapes or values; give those when compiling");
  return stream_along_time(std::move(trace->graph), trace->endless_guards, tracer.time().value(),
                           tracer.stream_symbol() + 1);
}

/// A file with a fixed batch may rest on it anywhere. It does not if it could stream along that axis with nothing to
/// remember.
void require_independent_items(const Tracer& tracer, Index batch) {
  auto trace = tracer.probe();
  const Streamed streamed = streamed_from(trace, tracer);
  Symbols full;
  full.set(tracer.time().value().last_symbol(), batch);
  require(streamed.timeline.is_usual(full), "what it does depends on the batch");
  require(streamed.timeline.has_one_clock() && streamed.kept.size() == tracer.inputs.size() &&
              !contains(streamed.time_axes, std::nullopt),
          "its items depend on each other");
}

}  // namespace

ModelBlueprint::ModelBlueprint(Model model, Options options, bool for_vector_kernels, bool is_batch)
    : model_(std::move(model)),
      options_(std::move(options)),
      for_vector_kernels_(for_vector_kernels),
      tracer_(model_, options_) {
  tracer_.is_time_endless = !is_batch;
  std::optional<Trace> trace = tracer_.probe();
  const bool streams = tracer_.time() && !is_batch;
  outline.ports = static_cast<const Ports&>(tracer_);
  outline.metadata = model_.metadata();
  outline.has_one_route = trace && trace->guards.empty();
  learn_states(trace);
  if (trace && (outline.has_one_route || streams)) learn_outputs(*trace);
  if (streams) {
    Streamed streamed = streamed_from(trace, tracer_);
    learn_timing(streamed);
    trace->graph = std::move(streamed.step);
  }
  if (trace) first_route_ = route_of(std::move(*trace));
}

void ModelBlueprint::learn_states(const std::optional<Trace>& trace) {
  tracer_.preloads_states = trace.has_value();
  if (trace) outline.initial_states = trace->initial_states;
  const auto is_about_freshness = [&](const Assumptions::Guard& guard) {
    const int symbol = guard.expression.last_symbol();
    return symbol >= tracer_.fresh_symbol(0) && symbol < tracer_.fresh_symbol(tracer_.states.size());
  };
  // Any graph of the model has all of its reading nodes.
  outline.asks_if_fresh =
      !model_.states().empty() && (!trace || std::ranges::any_of(trace->guards, is_about_freshness));
  require(!outline.asks_if_fresh || !tracer_.time(), "it cannot stream, since it computes what a state starts as");
  outline.sizings = size_states(tracer_, trace);
}

void ModelBlueprint::learn_outputs(const Trace& trace) {
  for (std::size_t i = 0; i < outline.ports.outputs.size(); ++i) {
    const Type& type = trace.graph.outputs[i]->type;
    std::vector<Axis> axes;
    for (const Dim& dim : type.shape) axes.push_back(dim.is_constant() ? Axis{dim.value()} : Axis{{}, to_string(dim)});
    outline.ports.outputs[i].dtype = type.dtype;
    outline.ports.outputs[i].shape = std::move(axes);
  }
}

void ModelBlueprint::learn_timing(Streamed& streamed) {
  outline.timeline = std::move(streamed.timeline);
  outline.delay = streamed.delay;
  for (const Type& type : streamed.kept) outline.sizings.push_back({type, {}});
  Ports& ports = outline.ports;
  ports.final_outputs = std::exchange(ports.outputs, {});
  for (std::size_t i = 0; i < ports.final_outputs.size(); ++i) {
    Port& port = ports.final_outputs[i];
    port.time_axis = streamed.time_axes[i];
    if (!port.time_axis) continue;
    port.shape.value()[*port.time_axis] = {};
    ports.outputs.push_back(port);
  }
}

Trace ModelBlueprint::trace_for(Symbols& symbols) const {
  return tracer_.trace([&](const Dim& expression, bool) { return expression.evaluate(symbols); });
}

Draft ModelBlueprint::draft_of(Graph graph) const {
  const auto prepare = [&](Graph& own) {
    if (for_vector_kernels_) {
      multiply_levels(own);
      rewrite_for_kernels(own, joined(joined(fourier_rules(), vector_product_rules()), {gather_before_widening()}));
    }
    if (options_.weights == "f16") round_weights_to_halves(own);
  };
  graph.prune();
  if (Routine::is_needed_for(graph)) return Draft(cut_into_stretches(graph, prepare));
  prepare(graph);
  return Draft(std::move(graph));
}

std::vector<StageDraft> ModelBlueprint::stages_of(Graph graph) const {
  std::vector<StageDraft> drafts;
  for (Stage& stage : split_at_states(std::move(graph), static_cast<int>(tracer_.inputs.size())))
    drafts.push_back({draft_of(std::move(stage.graph)), stage.inputs, stage.outputs});
  return drafts;
}

Draft ModelBlueprint::finish() const {
  auto trace = tracer_.probe();
  return draft_of(streamed_from(trace, tracer_).finish);
}

std::shared_ptr<Blueprint> ModelBlueprint::smaller_batches() const {
  const Index batch = outline.batch();
  Options options = options_;
  for (const Port& input : tracer_.inputs)
    if (!axes_of(input).empty() && axes_of(input)[0].size == batch) options.time_axis[input.name] = 0;
  const std::string& leader = tracer_.inputs[0].name;
  const Port& declared = model_.inputs()[find_port(model_.inputs(), leader, "input")];
  const auto format = options.formats.find(leader);
  const Port held = format == options.formats.end() ? declared : as_held(declared, format->second);
  if (!held.shape || (*held.shape)[0].size) require_independent_items(Tracer(model_, options), batch);
  return std::make_shared<ModelBlueprint>(model_, options, for_vector_kernels_, true);
}

void ModelBlueprint::explain(Symbols& symbols) const {
  Graph plain = trace_for(symbols).graph;
  plain.prune();
  const BoundGraph checked(plain, symbols);
}

bool ModelBlueprint::list_routes(const std::function<void(Route)>& visit) const {
  if (outline.timeline) {
    auto trace = tracer_.probe();
    Graph step = streamed_from(trace, tracer_).step;
    visit(route_of({std::move(step), trace.value().guards}));
    return true;
  }
  constexpr int kMostAttempts = 512;
  int routes_left = 32;
  bool is_complete = true;
  const auto take = [&](Tracer::Attempt attempt) {
    if (attempt.error) visit({attempt.guards, attempt.error->what()});
    else if (!attempt.trace) is_complete = false;
    if (!attempt.trace) return true;
    if (routes_left-- == 0) return false;
    Route route = route_of(std::move(*attempt.trace));
    if (outline.may_stage() && !outline.sizings.empty() && !Routine::is_needed_for(route.draft.graph())) {
      auto guard = attempt.guards.begin();
      route.stages = stages_of(tracer_.trace([&](const Dim&, bool) { return guard++->value; }).graph);
    }
    visit(std::move(route));
    return true;
  };
  return tracer_.explore({}, kMostAttempts, take) && is_complete;
}

}  // namespace legato
