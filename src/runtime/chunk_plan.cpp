#include "runtime/chunk_plan.hpp"

#include <ranges>

namespace legato {

Stages::Stages(Graph graph, const Signature& signature, Device& device)
    : tensors(split_at_states(std::move(graph), static_cast<int>(signature.inputs.size()))) {
  for (std::size_t i = 0; i < tensors.size(); ++i)
    executables.at(i) = device.lower(std::exchange(tensors.at(i).graph, {}), signature.stream_count());
}

ChunkPlan::ChunkPlan(Stages& stages, const Signature& signature, Symbols symbols, Types states) : stages_(stages) {
  constexpr Index kLongestBlock = 64;
  constexpr Index kBlockBytes = Index{512} << 10;
  const auto first_between = static_cast<int>(signature.inputs.size() + signature.outputs.size());
  Index step_bytes = 0;
  const auto bind = [&](Stage::Kind kind, Index steps) {
    const Stage& stage = stages.tensors.at(kind);
    symbols.set(signature.stream_symbol(), steps);
    const Regions regions{static_cast<int>(stage.inputs.size()), static_cast<int>(stage.outputs.size()),
                          static_cast<int>(steps)};
    auto plan = stages.executables.at(kind)->bind(symbols, regions, kind == Stage::core ? states : Types());
    for (int i = 0; i < regions.outputs; ++i) {
      const auto bytes =
          static_cast<Index>(TensorView(plan->outputs[i].dtype, plan->outputs[i].extents(), nullptr).bytes());
      if (stage.outputs[i] >= first_between && bytes_between_.emplace(stage.outputs[i], bytes).second)
        step_bytes += bytes;
    }
    return plan;
  };
  core_ = bind(Stage::core, 1);
  const bool takes_groups =
      stages.executables[Stage::before]->takes_groups() && stages.executables[Stage::after]->takes_groups();
  for (Index steps = 1; steps <= (takes_groups ? kLongestBlock : 1); steps *= 4) {
    const Block& block = blocks_.emplace_back(Block{steps, bind(Stage::before, steps), bind(Stage::after, steps)});
    if (4 * (std::max(block.before->scratch_bytes, block.after->scratch_bytes) + steps * step_bytes) > kBlockBytes)
      break;
  }
}

void ChunkPlan::run(std::vector<std::byte*> tensors, Extents bytes, Index count, std::byte* state, Lane& lane) const {
  const std::size_t own = tensors.size();
  std::vector<AlignedBytes> between;
  for (const auto& [tensor, size] : bytes_between_) {
    tensors.push_back(between.emplace_back(size * std::min(count, blocks_.back().steps)).data());
    bytes.push_back(size);
  }
  const auto run_stage = [&](Stage::Kind kind, const Plan& plan, Index step) {
    const Stage& stage = stages_.tensors.at(kind);
    lane.make_room(plan);
    const auto at = [&](int tensor) { return tensors[tensor] + step * bytes[tensor]; };
    for (int i = 0; i < plan.regions.inputs; ++i) lane.regions[Regions::input(i)] = at(stage.inputs[i]);
    for (int i = 0; i < plan.regions.outputs; ++i) lane.regions[plan.regions.output(i)] = at(stage.outputs[i]);
    lane.regions[plan.regions.state(0)] = state;
    plan.run(lane.regions, {});
  };
  for (const Block& block : std::views::reverse(blocks_)) {
    for (; count >= block.steps; count -= block.steps) {
      run_stage(Stage::before, *block.before, 0);
      for (Index step = 0; step < block.steps; ++step) run_stage(Stage::core, *core_, step);
      run_stage(Stage::after, *block.after, 0);
      for (std::size_t i = 0; i < own; ++i) tensors[i] += block.steps * bytes[i];
    }
  }
}

}  // namespace legato
