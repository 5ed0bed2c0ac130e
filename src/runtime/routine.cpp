#include "runtime/routine.hpp"

#include <legato/legato.hpp>
#include <mutex>

#include "graph/builder.hpp"
#include "runtime/lowered.hpp"
#include "runtime/recent.hpp"

namespace legato {
namespace {

using Context = Routine::Context;

constexpr Index kMostIterations = 1 << 24;

bool is_control(const Node* node) { return op_as<op::Control>(node->op) != nullptr; }

std::vector<int> slots_of(const Values& values) {
  std::vector<int> slots;
  for (const Value* value : values) slots.push_back(value->id);
  return slots;
}

/// A stretch of graph on the device.
class Stage {
 public:
  explicit Stage(Lowered lowered) : lowered_(std::move(lowered)) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const Context& context) {
    std::vector<Type> types;
    types.reserve(inputs.size());
    for (const Tensor& input : inputs) types.push_back(type_of(input));
    const Regions regions = lowered_.checked_regions(context.symbols, types, {});
    const std::shared_ptr<const Plan> plan = plan_for(context.symbols, types);
    context.arena.grow_to(plan->scratch_bytes);
    std::vector<std::byte*> bases(regions.count());
    bases[Regions::scratch] = context.arena.data();
    for (int i = 0; i < regions.inputs; ++i) bases[Regions::input(i)] = Tensor(inputs[i]).data();
    std::vector<Tensor> outputs;
    for (int i = 0; i < regions.outputs; ++i)
      bases[regions.output(i)] = outputs.emplace_back(plan->outputs[i].dtype, plan->outputs[i].extents()).data();
    plan->run(bases, {.threads = context.threads, .may_cancel = true});
    return outputs;
  }

 private:
  struct Bound {
    Symbols symbols;
    std::shared_ptr<const Plan> plan;
  };

  std::shared_ptr<const Plan> plan_for(const Symbols& symbols, Types inputs) {
    const std::scoped_lock lock(mutex_);
    const auto bind = [&] {
      Bound bound{symbols.unread(), nullptr};
      bound.plan = lowered_.bind(bound.symbols, inputs, {});
      return bound;
    };
    return plans_.find_or_add([&](const Bound& bound) { return bound.symbols.agrees_where_read(symbols); }, bind).plan;
  }

  Lowered lowered_;
  std::mutex mutex_;
  Recent<Bound> plans_{16};
};

/// Sets the operator's symbols from the shapes of the tensors that they describe.
void define_lengths(const op::Control& control, Types types, std::span<const Tensor> tensors, Symbols& symbols) {
  for (std::size_t i = 0; !control.defines.empty() && i < types.size(); ++i)
    for (int axis = 0; axis < std::min<Index>(types[i].rank(), std::ssize(tensors[i].shape())); ++axis)
      if (contains(control.defines, types[i].shape[axis]))
        symbols.set(types[i].shape[axis].last_symbol(), tensors[i].shape()[axis]);
}

bool is_true(const Tensor& flag) {
  require(flag.size() == 1, "a condition is {}", flag.view());
  return *flag.data() != std::byte{0};
}

Tensor stacked(std::vector<Tensor> slices, const Type& type, const op::Loop& loop, Symbols& symbols) {
  for (Tensor& slice : slices) slice = slice.reshaped(joined({1}, slice.shape()));
  if (!slices.empty()) return evaluate(op::Concat{0}, slices).front();
  Extents shape;
  for (const Dim& dim : type.shape) shape.push_back(contains(loop.defines, dim) ? 0 : dim.evaluate(symbols));
  return {type.dtype, shape};
}

std::vector<Tensor> run_loop(const op::Loop& loop, const Routine& body, bool runs_to_limit,
                             std::span<const Tensor> inputs, const Context& context) {
  const Index limit = Elements<Index>(inputs[0].reshaped({1}))[0];
  std::vector<Tensor> arguments(inputs.begin() + 1, inputs.end());
  const std::span carried = std::span(arguments).subspan(1, loop.carried.size());
  std::vector<std::vector<Tensor>> stacks(loop.results.size() - carried.size());
  bool goes_on = is_true(inputs[1]);
  require(!goes_on || !runs_to_limit || limit <= kMostIterations, "a loop may run {} times at most, not {}",
          kMostIterations, limit);
  for (Index i = 0; i < limit && goes_on; ++i) {
    require(i < kMostIterations, "a loop may run {} times at most", kMostIterations);
    Cancellation::check();
    arguments[0] = Tensor::scalar(i);
    define_lengths(loop, loop.carried, carried, context.symbols);
    const std::vector<Tensor> results = body.run(arguments, context);
    goes_on = is_true(results[0]);
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (std::size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(results[1 + carried.size() + k]);
  }
  std::vector<Tensor> results(carried.begin(), carried.end());
  for (auto& stack : stacks)
    results.push_back(stacked(std::move(stack), loop.results[results.size()], loop, context.symbols));
  return results;
}

}  // namespace

bool Routine::is_needed_for(const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_control); }

Routine::~Routine() = default;

Routine::Action Routine::control(const Node& node, Device& device, const Dim& streams) {
  const auto lower = [&](const std::shared_ptr<Graph>& graph) {
    return std::make_shared<const Routine>(*graph, device, streams);
  };
  if (const auto* stretch = op_as<op::Stretch>(node.op))
    return std::bind_front(&Stage::run,
                           std::make_shared<Stage>(Lowered(Draft(std::move(*stretch->body)), device, streams)));
  Action action;
  if (const auto* choice = op_as<op::If>(node.op)) {
    action = [yes = lower(choice->then_branch), no = lower(choice->else_branch)](auto inputs, const Context& context) {
      return (is_true(inputs[0]) ? yes : no)->run(inputs.subspan(1), context);
    };
  } else if (const auto* loop = op_as<op::Loop>(node.op)) {
    const bool runs_to_limit = single_value(*loop->body->outputs.at(0)).value_or(0) != 0;
    action = [runs_to_limit, body = lower(loop->body), facts = op::Loop{*loop, nullptr, loop->carried}](
                 auto inputs, const Context& context) {
      return run_loop(facts, *body, runs_to_limit, inputs, context);
    };
  } else {
    action = [symbols = op_as<op::Measure>(node.op)->defines](std::span<const Tensor> inputs, const Context& context) {
      const Elements<Index> values(inputs[0].reshaped({std::ssize(symbols)}));
      for (Index i = 0; i < values.size(); ++i) context.symbols.set(symbols[i].last_symbol(), values[i]);
      return std::vector{inputs[0]};
    };
  }
  return [action, facts = *op_as<op::Control>(node.op), name = node.name](auto inputs, const Context& context) {
    std::vector<Tensor> results = within([&] { return name; }, [&] { return action(inputs, context); });
    define_lengths(facts, facts.results, results, context.symbols);
    return results;
  };
}

Routine::Routine(Graph& graph, Device& device, const Dim& streams, int first_state) {
  graph.prune();
  initial_slots_.resize(graph.value_count());
  for (Node* node : graph.nodes()) {
    Value& value = *node->output();
    if (const auto* input = op_as<op::Input>(node->op)) {
      arguments_.emplace_back(value.id, Index{input->index} + (input->is_state ? first_state : 0));
    } else if (is_control(node)) {
      Step& step = steps_.emplace_back(Step{control(*node, device, streams), slots_of(node->inputs)});
      for (const Value& output : node->outputs) step.outputs.push_back(output.id);
    } else {
      initial_slots_[value.id] = value.tensor();
    }
  }
  results_ = slots_of(joined(graph.outputs, graph.next_states));

  std::vector<bool> is_needed_later(initial_slots_.size());
  for (const int slot : results_) is_needed_later[slot] = true;
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    for (const int slot : step->inputs) {
      if (!is_needed_later[slot]) step->expired.push_back(slot);
      is_needed_later[slot] = true;
    }
  }
}

std::vector<Tensor> Routine::run(std::span<const Tensor> arguments, const Context& context) const {
  std::vector<std::optional<Tensor>> slots(initial_slots_.size());
  const auto read = [&](const std::vector<int>& which) {
    std::vector<Tensor> tensors;
    tensors.reserve(which.size());
    for (const int slot : which) tensors.push_back(slots[slot].value_or(initial_slots_[slot]));
    return tensors;
  };
  for (const auto& [slot, position] : arguments_) {
    require(position >= 0 && position < std::ssize(arguments), "a graph reads a value that it is not given");
    slots[slot] = arguments[position];
  }
  for (const Step& step : steps_) {
    std::vector<Tensor> results = step.action(read(step.inputs), context);
    for (const int slot : step.expired) slots[slot].reset();
    for (std::size_t i = 0; i < results.size(); ++i) slots[step.outputs[i]] = std::move(results[i]);
  }
  return read(results_);
}

}  // namespace legato
