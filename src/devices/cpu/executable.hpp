#pragma once

#include "devices/cpu/lowering.hpp"
#include "devices/cpu/steps.hpp"
#include "runtime/device.hpp"

namespace legato::cpu {

class CpuExecutable final : public Executable {
 public:
  /// If the draft has a plan in its cache, its graph waits until another is needed.
  CpuExecutable(Draft draft, Dim streams, const Machine& machine, WeightStore& store);

  bool takes_groups() const override { return takes_groups_; }
  std::unique_ptr<Plan> bind(Symbols& symbols, const Regions& regions, Types states) override;
  std::optional<PlanInfo> describe(Symbols& symbols, const Regions& regions, Types states) override;
  std::optional<file::Section> save(Symbols& symbols, const Regions& regions, Types states, file::Heap& heap) override;

 private:
  struct Cache {
    bool takes_groups = false;
    std::vector<StateLayout::Choice> choices;
    Symbols::Reads symbols;  ///< That the plan is for.
    std::vector<Type> states, next_states, outputs;
    file::Section steps;

    auto fields() { return std::tie(takes_groups, choices, symbols, states, next_states, outputs, steps); }
  };

  const Lowering& lowering();
  std::unique_ptr<Steps> bind_graph(Symbols& symbols, const Regions& regions, Types states, PlanInfo* info = nullptr);
  std::unique_ptr<Steps> restore(const Cache& cache, Symbols& symbols, const Regions& regions) const;

  Draft draft_;
  Dim streams_;
  const Machine& machine_;
  WeightStore& store_;
  std::optional<Cache> cache_;
  Graph graph_;
  std::optional<Lowering> lowering_;
  bool takes_groups_ = false;
  std::vector<StateLayout::Choice> choices_;
};

}  // namespace legato::cpu
