#include "runtime/chunk_plan.hpp"

#include <legato/legato.hpp>
#include <ranges>

namespace legato {

Stages::Stages(std::vector<StageDraft> drafts, Device& device, const Dim& streams) {
  require(drafts.size() == 3, "a step has 3 stages, not {}", drafts.size());
  for (auto& [draft, inputs, outputs] : drafts) {
    require(draft.outputs == std::ssize(outputs), "a stage has {} outputs, not {}", draft.outputs, outputs.size());
    all.push_back({Lowered(std::move(draft), device, streams), inputs, outputs});
  }
}

ChunkPlan::ChunkPlan(const Stages& stages, const Signature& signature, Symbols symbols, std::vector<Type> ports,
                     Types states)
    : stages_(stages) {
  constexpr Index kLongestBlock = 64;
  constexpr Index kBlockBytes = Index{512} << 10;
  std::map<int, Type> types;
  for (const Type& port : ports) types.emplace(types.size(), port);
  const auto bind = [&](Stages::Kind kind, Index steps) {
    const Stages::Stage& stage = stages.all[kind];
    std::vector<Type> inputs;
    for (const int tensor : stage.inputs) {
      require(types.contains(tensor), "a stage reads a tensor that none has made");
      inputs.push_back(types[tensor]);
    }
    symbols.set(signature.stream_symbol(), steps);
    auto plan = stage.lowered.bind(symbols, inputs, kind == Stages::core ? states : Types(), steps);
    for (std::size_t i = 0; const int tensor : stage.outputs) {
      const Type& made = plan->outputs[i++];
      require(tensor >= std::ssize(signature.inputs) && types.emplace(tensor, made).first->second == made,
              "a stage cannot make tensor {} as {}", tensor, made);
    }
    return plan;
  };
  auto first = bind(Stages::before, 1);
  core_ = bind(Stages::core, 1);
  blocks_.push_back({1, std::move(first), bind(Stages::after, 1)});
  require(core_->state == core_->next_state && (types.empty() || types.rbegin()->first + 1 == std::ssize(types)),
          "the stages do not fit each other");
  for (const auto& [tensor, type] : types)
    bytes_.push_back(static_cast<Index>(TensorView(type.dtype, type.extents(), nullptr).bytes()));

  const Index step_bytes = std::reduce(bytes_.begin() + std::ssize(ports), bytes_.end());
  const bool takes_groups = stages.all[Stages::before].lowered.executable().takes_groups() &&
                            stages.all[Stages::after].lowered.executable().takes_groups();
  for (Index steps = 4; takes_groups && steps <= kLongestBlock; steps *= 4) {
    const Block& last = blocks_.back();
    if (4 * (std::max(last.before->scratch_bytes, last.after->scratch_bytes) + last.steps * step_bytes) > kBlockBytes)
      break;
    blocks_.push_back({steps, bind(Stages::before, steps), bind(Stages::after, steps)});
  }
}

void ChunkPlan::run(std::vector<std::byte*> tensors, Index count, std::byte* state, Lane& lane, bool may_cancel) const {
  const std::size_t own = tensors.size();
  std::vector<AlignedBytes> between;
  for (const Index size : std::span(bytes_).subspan(own))
    tensors.push_back(between.emplace_back(size * std::min(count, blocks_.back().steps)).data());
  const auto run_stage = [&](Stages::Kind kind, const Plan& plan, Index step) {
    const Stages::Stage& stage = stages_.all[kind];
    lane.make_room(plan);
    const auto at = [&](int tensor) { return tensors[tensor] + step * bytes_[tensor]; };
    for (int i = 0; i < plan.regions.inputs; ++i) lane.regions[Regions::input(i)] = at(stage.inputs[i]);
    for (int i = 0; i < plan.regions.outputs; ++i) lane.regions[plan.regions.output(i)] = at(stage.outputs[i]);
    lane.regions[plan.regions.state(0)] = state;
    plan.run(lane.regions, {});
  };
  for (const Block& block : std::views::reverse(blocks_)) {
    for (; count >= block.steps; count -= block.steps) {
      if (may_cancel) Cancellation::check();
      run_stage(Stages::before, *block.before, 0);
      for (Index step = 0; step < block.steps; ++step) run_stage(Stages::core, *core_, step);
      run_stage(Stages::after, *block.after, 0);
      for (std::size_t i = 0; i < own; ++i) tensors[i] += block.steps * bytes_[i];
    }
  }
}

}  // namespace legato
