#include "rewrite/time_axis.hpp"

#include "rewrite/rewrite.hpp"
#include "rewrite/time_walk.hpp"

namespace legato {

Streamed stream_along_time(Graph whole, std::span<const Assumptions::Guard> guards, const Dim& length,
                           int first_free_symbol) {
  std::vector<op::Input> inputs;  // Before the unused ones are pruned.
  for (const Node* node : whole.nodes())
    if (const auto* input = op_as<op::Input>(node->op)) inputs.push_back(*input);

  // These leave fewer ways to work along time. Snapshots hold the histories that result, so the list is part of their
  // format.
  std::vector<Rule> rules = joined(general_rules(), product_rules());
  std::erase_if(rules, [](const Rule& rule) {
    return !contains(std::array<std::string_view, 3>{"gather_as_slice", "absorb_padding", "transposed_as_conv"},
                     rule.name);
  });
  rewrite(whole, rules);

  TimeWalk::Survey survey{length, first_free_symbol, std::move(inputs)};
  const TimeWalk for_histories(whole, survey, false);
  TimeWalk step(whole, survey, false);
  TimeWalk finish(whole, survey, true);

  Streamed result{std::move(step.graph), std::move(finish.graph), std::move(step.timeline), std::move(step.kept)};
  for (const TimeWalk::Track& output : step.outputs) {
    const bool runs = output.kind == TimeWalk::Track::running;
    result.time_axes.push_back(runs ? std::optional(output.axis) : std::nullopt);
    const Timeline::Clock& clock = result.timeline.clock(output.clock);
    if (runs) result.delay = std::max({result.delay, clock.starts_at - 1, clock.pace.reaches(1) - 1});
  }

  // What the model does for the very shortest sequences alone is left to their finish.
  constexpr Index kShort = 64;
  for (const Assumptions::Guard& guard : guards) result.timeline.assume(guard);
  for (Index frames = kShort + 2 * (result.timeline.settled() + result.timeline.period()); frames < kMaxOpenAxis;
       frames *= 2) {
    Symbols symbols;
    symbols.set(length.last_symbol(), frames);
    require(result.timeline.is_usual(symbols),
            "it cannot stream: it treats a sequence of {} frames in another way than a longer one", frames);
  }
  return result;
}

}  // namespace legato
