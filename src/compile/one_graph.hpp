#pragma once

#include "rewrite/state_split.hpp"
#include "runtime/blueprint.hpp"

namespace legato {

/// A program of one graph, which is pruned and has its constants computed.
class OneGraph final : public Blueprint {
 public:
  OneGraph(Outline all, std::vector<Assumptions::Guard> guards, Graph graph)
      : guards_(std::move(guards)), graph_(std::move(graph)) {
    outline = std::move(all);
    outline.has_one_route = guards_.empty();
  }

  std::optional<Route> take_first_route() override { return route(); }
  Route route_for(Symbols& symbols) const override {
    require(passes(guards_, symbols),
            "the model takes another path than for the first sample, and fixed point keeps only that one");
    return route();
  }
  std::vector<StageDraft> stages_for(Symbols&) const override {
    std::vector<StageDraft> drafts;
    for (Stage& stage : split_at_states(graph_.copy(), static_cast<int>(outline.ports.inputs.size())))
      drafts.push_back({Draft(std::move(stage.graph)), stage.inputs, stage.outputs});
    return drafts;
  }
  bool list_routes(const std::function<void(Route)>& visit) const override {
    Route whole = route();
    if (Symbols unused; outline.may_stage() && !outline.sizings.empty()) whole.stages = stages_for(unused);
    visit(std::move(whole));
    return true;
  }

  Draft finish() const override { fail("it has no time axis"); }
  std::shared_ptr<Blueprint> smaller_batches() const override { fail("it takes no smaller batches"); }
  file::Section save_model(file::Heap&) const override { fail("it keeps no model"); }

 private:
  Route route() const { return {.guards = guards_, .draft = Draft(graph_.copy())}; }

  std::vector<Assumptions::Guard> guards_;
  Graph graph_;
};

}  // namespace legato
