#pragma once

#include "compile/tracer.hpp"
#include "rewrite/time_axis.hpp"
#include "runtime/blueprint.hpp"

namespace legato {

/// Imports and rewrites each graph when it is asked for.
class ModelBlueprint final : public Blueprint {
 public:
  /// The options' states are settled. With `is_batch`, their time axis is that of smaller batches.
  ModelBlueprint(Model model, Options options, bool for_vector_kernels, bool is_batch = false);

  Trace trace_for(Symbols& symbols) const;

  std::optional<Route> take_first_route() override { return std::exchange(first_route_, std::nullopt); }
  Route route_for(Symbols& symbols) const override { return route_of(trace_for(symbols)); }
  std::vector<StageDraft> stages_for(Symbols& symbols) const override { return stages_of(trace_for(symbols).graph); }
  Draft finish() const override;
  std::shared_ptr<Blueprint> smaller_batches() const override;
  void explain(Symbols& symbols) const override;
  bool list_routes(const std::function<void(Route)>& visit) const override;
  file::Section save_model(file::Heap& heap) const override;

 private:
  void learn_states(const std::optional<Trace>& trace);
  void learn_outputs(const Trace& trace);
  void learn_timing(Streamed& streamed);
  Draft draft_of(Graph graph) const;
  Route route_of(Trace trace) const {
    return {.guards = std::move(trace.guards), .draft = draft_of(std::move(trace.graph))};
  }
  std::vector<StageDraft> stages_of(Graph graph) const;

  Model model_;
  Options options_;
  bool for_vector_kernels_;
  Tracer tracer_;
  std::optional<Route> first_route_;
};

}  // namespace legato
