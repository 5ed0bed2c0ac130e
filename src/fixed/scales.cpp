#include "fixed/scales.hpp"

#include <ranges>

#include "fixed/tables.hpp"

namespace legato::fixed {
namespace {

constexpr double kFullScale = -INT16_MIN;

class Solver {
 public:
  Solver(const Graph& graph, const std::vector<Layer>& layers, const std::vector<Demand>& demands)
      : facts_(graph.value_count()) {
    for (const Value* result : joined(graph.outputs, graph.next_states)) read(result, INFINITY);
    for (const Layer& layer : layers | std::views::reverse) {
      Facts& own = facts_[layer.result->id];
      auto plateaus = layer.kind == Layer::table ? plateaus_of(layer) : std::nullopt;
      // A function of which the samples use only a tail needs its steps there.
      constexpr double kLeastUsed = 1.0 / 64;
      if (const double used = demands[layer.result->id].largest;
          plateaus && used > 0 && used < kLeastUsed * plateaus->largest)
        plateaus.reset();
      if (plateaus) own.bound = plateaus->largest;
      for (const Value* operand : layer.operands)
        read(operand, plateaus ? plateaus->start : layer.kind == Layer::movement ? own.useful : INFINITY);
    }
  }

  void add(const Layer& layer, const Demand& demand) {
    Facts& own = facts_[layer.result->id];
    own.is_shared = own.readers > 1;
    if (layer.kind == Layer::extreme || (layer.kind == Layer::movement && !layer.result->made_by<op::Concat>())) {
      const Facts& source = facts_[layer.operands[0]->id];
      own.group = source.group;
      own.is_shared |= source.is_shared;
      return;
    }
    double range = std::min({demand.largest * kHeadroom, own.useful,
                             std::max(std::abs(layer.low), std::abs(layer.high)) * (1 + 1 / kFullScale)});
    if (own.bound > 0) range = own.bound;
    // The samples said nothing of it.
    for (const Value* operand : range == 0 ? layer.operands : Values())
      range = std::max(range, group_of(operand).reach());
    const auto* input = layer.result->made_by<op::Input>();
    own.group = static_cast<int>(groups_.size());
    groups_.push_back({own.group, range > 0 ? range : 1, demand.scale, input && input->is_state});
    for (const Value* operand : layer.kind == Layer::movement ? layer.operands : Values()) join(layer.result, operand);
  }

  void join(const Value* sink, const Value* source) {
    Group& whole = group_of(sink);
    Group& part = group_of(source);
    constexpr double kMostLost = 4;
    const bool is_near = part.reach() <= whole.reach() && part.reach() * kMostLost > whole.reach();
    const bool can_hold_all = part.reach() >= whole.reach() && part.reach() < whole.reach() * kMostLost;
    const bool suits = part.scale > 0 ? whole.scale == 0 && (part.has_state || can_hold_all)
                                      : whole.scale > 0 || part.has_state || !facts_[source->id].is_shared || is_near;
    if (&whole == &part || !suits) return;
    whole = {whole.parent, std::max(whole.range, part.range), std::max(whole.scale, part.scale),
             whole.has_state || part.has_state};
    part.parent = whole.parent;
  }

  Scale scale_of(const Value* value) {
    const Group& group = group_of(value);
    return {group.steps(), group.reach() >= facts_[value->id].useful};
  }

 private:
  struct Facts {
    int readers = 0, group = -1;
    double useful = 0;  ///< The magnitude past which no reader can tell a difference.
    double bound = 0;   ///< The one that it cannot pass, if there is one.
    bool is_shared = false;
  };
  /// Values of one scale.
  struct Group {
    int parent;
    double range, scale;
    bool has_state;

    double steps() const { return scale > 0 ? scale : scale_for(range); }
    double reach() const { return kFullScale / steps(); }
  };

  void read(const Value* value, double useful) {
    Facts& own = facts_[value->id];
    ++own.readers;
    own.useful = std::max(own.useful, useful);
  }

  Group& group_of(const Value* value) {
    int& number = facts_[value->id].group;
    while (groups_[number].parent != number) number = groups_[number].parent;
    return groups_[number];
  }

  std::vector<Facts> facts_;
  std::vector<Group> groups_;
};

}  // namespace

double scale_for(double range) {
  constexpr int kFarthest = 100;
  return std::ldexp(1.0, std::clamp(std::ilogb(kFullScale / range), -kFarthest, kFarthest));
}

std::vector<Scale> solve_scales(const Graph& graph, const std::vector<Layer>& layers,
                                const std::vector<Demand>& demands) {
  Solver solver(graph, layers, demands);
  for (const Layer& layer : layers) solver.add(layer, demands[layer.result->id]);
  for (const Layer& layer : layers) {
    const auto* input = layer.result->made_by<op::Input>();
    if (input && input->is_state && graph.next_states[input->index]->known == Value::at_run)
      solver.join(layer.result, graph.next_states[input->index]);
  }
  std::vector<Scale> scales(demands.size());
  for (const Layer& layer : layers) scales[layer.result->id] = solver.scale_of(layer.result);
  return scales;
}

}  // namespace legato::fixed
