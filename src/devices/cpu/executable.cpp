#include "devices/cpu/executable.hpp"

#include "devices/cpu/binder.hpp"
#include "file/codec.hpp"
#include "plan/description.hpp"
#include "plan/stream_axis.hpp"

namespace legato::cpu {
namespace {

using Choices = std::vector<StateLayout::Choice>;

/// The order of a state's axes that makes a copy between a view of it and `other` a plain one.
Axes order_like(const StateLayout::Slot& slot, const View& own, const View& other) {
  Axes order = axis_range(0, static_cast<int>(slot.shape.size()));
  for (const int axis : other.order()) {
    const auto is_same = [&](int i) {
      return slot.shape[i] > 1 && own.extents[axis] > 1 && slot.strides[i] == own.strides[axis];
    };
    std::ranges::stable_partition(order, std::not_fn(is_same));
  }
  return order;
}

/// Each state is a ring along the axis that it slides along, and has the order that most copies to and from it would
/// like.
Choices choose_layouts(const Schedule& schedule, const StateLayout& layout,
                       const std::vector<std::optional<int>>& slides) {
  std::vector<std::map<Axes, Index>> votes(layout.slots.size());
  const auto vote = [&](const View& own, const View& other, Index weight) {
    const int state = schedule.buffer(own).state;
    if (state >= 0 && schedule.buffer(other).state < 0 && other.footprint() > 1 &&
        other.is_contiguous_along(other.order().back()))
      votes[state][order_like(layout.slots[state], own, other)] += own.size() * weight;
  };
  for (const Task& task : schedule.tasks) {
    if (task.kind != Task::copy) continue;
    // A cache is read at every step, but written only once. What it takes to move it has no say.
    if (task.name != Binder::kStatesTask) vote(task.reads[0], task.writes[0], 2);
    const int written = schedule.buffer(task.writes[0]).state;
    if (written >= 0 && !slides[written]) vote(task.writes[0], task.reads[0], 1);
  }
  Choices choices(votes.size());
  for (std::size_t state = 0; state < votes.size(); ++state) {
    if (layout.slots[state].bytes >= StateLayout::kSmallestRing) choices[state].ring = slides[state];
    const auto best = std::ranges::max_element(votes[state], {}, [](const auto& entry) { return entry.second; });
    if (best != votes[state].end()) choices[state].order = best->first;
  }
  return choices;
}

bool starts_to_grow(const Plan& plan) {
  const auto is_telling = [](Index now, Index next) { return now == next || next > 1; };
  return !std::ranges::equal(plan.state->slots, plan.next_state->slots, [&](const auto& now, const auto& next) {
    return std::ranges::equal(now.shape, next.shape, is_telling);
  });
}

}  // namespace

CpuExecutable::CpuExecutable(Draft draft, Dim streams, const Machine& machine, WeightStore& store)
    : draft_(std::move(draft)), streams_(std::move(streams)), machine_(machine), store_(store) {
  if (!draft_.is_cached()) {
    lowering();
    return;
  }
  const Cache& cache = cache_.emplace(file::decode<Cache>(draft_.cache.value()));
  require(std::cmp_equal(cache.outputs.size(), draft_.outputs) && cache.states.size() == cache.next_states.size(),
          "{}: it is damaged: a plan has other ports than its graph", cache.steps.image->name);
  takes_groups_ = cache.takes_groups;
  choices_ = cache.choices;
}

const Lowering& CpuExecutable::lowering() {
  if (lowering_) return *lowering_;
  graph_ = std::move(draft_.graph());
  draft_.forget_graph();
  const bool can_share = add_stream_axis(graph_, streams_);
  require(can_share || !takes_groups_, "the compiled file is damaged: its streams cannot share their weights");
  if (!cache_) takes_groups_ = can_share;
  return lowering_.emplace(graph_, machine_, store_);
}

std::unique_ptr<Plan> CpuExecutable::bind(Symbols& symbols, const Regions& regions, Types states) {
  if (cache_ && regions.streams == 1 && std::ranges::equal(states, cache_->states) &&
      symbols.read_again(cache_->symbols))
    return restore(*cache_, symbols, regions);
  return bind_graph(symbols, regions, states);
}

std::unique_ptr<Steps> CpuExecutable::bind_graph(Symbols& symbols, const Regions& regions, Types states,
                                                 PlanInfo* info) {
  const Lowering& lowered = lowering();
  const BoundGraph bound(graph_, symbols);
  auto plan = std::make_unique<Steps>(machine_.kernels);
  plan->regions = regions;
  plan->weight_bytes = lowered.weight_bytes;
  plan->outputs = types_for_one_stream(bound, graph_.outputs);
  std::vector<std::optional<int>> slides;
  std::vector<Mosaic> values;
  const auto make_schedule = [&] {
    plan->set_states(states, types_for_one_stream(bound, graph_.next_states), choices_);
    Binder binder(graph_, bound, lowered, *plan);
    slides = binder.slides();
    if (info != nullptr) values = binder.take_values();
    return binder.take_schedule();
  };
  Schedule schedule = make_schedule();
  // The first plan chooses the states' layout for all later ones, unless a state is still too short to tell.
  if (choices_.size() != states.size() && !starts_to_grow(*plan)) {
    choices_ = choose_layouts(schedule, *plan->next_state, slides);
    if (StateLayout(states, types_for_one_stream(bound, graph_.next_states), choices_) != *plan->state)
      schedule = make_schedule();
  }
  // Every expression could need a slot, and every store a second one.
  schedule.fuse_chains([](const Task& first, const Task& second) {
    return first.expressions.size() + second.expressions.size() <= PointwiseParams::kMaxSlots / 2;
  });
  schedule.remove_unread();
  schedule.forward_writes();
  plan->encode(schedule);
  if (info != nullptr) plan->describe(*info = describe_schedule(schedule, regions, bound, values));
  return plan;
}

std::optional<PlanInfo> CpuExecutable::describe(Symbols& symbols, const Regions& regions, Types states) {
  PlanInfo info;
  bind_graph(symbols, regions, states, &info);
  std::map<const std::byte*, Tensor> constants = store_.blocks();
  for (const Node* node : graph_.nodes())
    if (const auto* constant = op_as<op::Constant>(node->op))
      constants.emplace(constant->tensor.data(), constant->tensor);
  for (const auto& [start, constant] : constants) info.weight_bytes += static_cast<Index>(constant.bytes());
  return info;
}

std::optional<file::Section> CpuExecutable::save(Symbols& symbols, const Regions& regions, Types states,
                                                 file::Heap& heap) {
  if (!lowering().is_saved_whole) return {};
  const std::unique_ptr<Steps> plan = bind_graph(symbols, regions, states);
  std::optional<file::Section> steps;
  try {
    steps = plan->save(store_.blocks(), heap);
  } catch (const Error&) {
    // A plan that cannot be shown to stay in its memory is bound again at each load. Tests should hear of it.
    if (machine_.algorithms == Machine::eager) throw;
  }
  if (!steps) return {};
  return file::encode(heap, Cache{takes_groups_, choices_, symbols.reads(), plan->state->types(),
                                  plan->next_state->types(), plan->outputs, *steps});
}

std::unique_ptr<Steps> CpuExecutable::restore(const Cache& cache, Symbols& symbols, const Regions& regions) const {
  auto plan = std::make_unique<Steps>(machine_.kernels);
  plan->regions = regions;
  plan->outputs = cache.outputs;
  plan->set_states(cache.states, cache.next_states, cache.choices);
  Extents input_bytes(regions.inputs);
  for (const op::Input& argument : draft_.arguments) {
    if (argument.is_state) continue;
    Index& bytes = input_bytes.at(argument.index) = static_cast<Index>(size_of(argument.type.dtype));
    for (const Dim& dim : argument.type.shape) bytes *= dim.evaluate(symbols);
  }
  plan->restore(cache.steps, input_bytes);
  return plan;
}

}  // namespace legato::cpu
