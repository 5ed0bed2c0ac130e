#include "devices/cpu/cpu.hpp"

#include "devices/cpu/binder.hpp"
#include "devices/cpu/targets.hpp"
#include "rewrite/rewrite.hpp"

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
    if (!slides[std::max(schedule.buffer(task.writes[0]).state, 0)]) vote(task.writes[0], task.reads[0], 1);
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

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(Graph graph, bool takes_groups, const Machine& machine, WeightStore& store)
      : graph_(std::move(graph)), takes_groups_(takes_groups), lowering_(graph_, machine, store) {}

  bool takes_groups() const override { return takes_groups_; }

  std::unique_ptr<Plan> bind(Symbols& symbols, const Regions& regions, Types states) override {
    const BoundGraph bound(graph_, symbols);
    auto plan = std::make_unique<Steps>(lowering_.machine.kernels);
    plan->regions = regions;
    plan->weight_bytes = lowering_.weight_bytes;
    plan->outputs = types_for_one_stream(bound, graph_.outputs);
    std::vector<std::optional<int>> slides;
    const auto make_schedule = [&] {
      plan->set_states(states, types_for_one_stream(bound, graph_.next_states), choices_);
      Binder binder(graph_, bound, lowering_, *plan);
      slides = binder.slides();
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
    plan->encode(std::move(schedule));
    return plan;
  }

 private:
  Graph graph_;
  bool takes_groups_;

  Lowering lowering_;
  Choices choices_;
};

class Cpu final : public Device {
 public:
  Cpu(Target target, std::string_view algorithms) : target_(target), machine_(*target.kernels, algorithms) {}
  std::string description() const override { return fmt::format("cpu ({})", target_.name); }

  std::unique_ptr<Executable> lower(Graph graph, const Dim& streams) override {
    rewrite_for_kernels(graph, joined(fourier_rules(), vector_product_rules()));
    const bool takes_groups = add_stream_axis(graph, streams);

    return std::make_unique<CpuExecutable>(std::move(graph), takes_groups, machine_, store_);
  }

 private:
  Target target_;
  Machine machine_;
  WeightStore store_{*target_.kernels};
};

}  // namespace

DeviceKind kind() {
  const auto open = [](const DeviceOptions& given, std::string_view) -> std::unique_ptr<Device> {
    const auto option = [&](const char* name) { return given.contains(name) ? given.at(name) : ""; };
    return std::make_unique<Cpu>(chosen_target(option("target")), option("algorithms"));
  };
  return {{{"target", "The instruction set, such as avx2. By default it is LEGATO_CPU_TARGET, or else the best."},
           {"algorithms",
            "'fastest' (the default), 'plain' for sums of their terms in order, or 'eager' to test the others on small "
            "models."}},
          open};
}

}  // namespace legato::cpu
