#include "runtime/routine.hpp"

#include <mutex>

#include "graph/subgraph.hpp"
#include "runtime/recent.hpp"

namespace legato {
namespace {

using Context = Routine::Context;

bool is_control(const Node* node) { return op_as<op::Control>(node->op) != nullptr; }

std::vector<int> slots_of(const Values& values) {
  std::vector<int> slots;
  for (const Value* value : values) slots.push_back(value->id);
  return slots;
}

/// A stretch of graph on the device.
class Stage {
 public:
  Stage(std::unique_ptr<Executable> executable, std::vector<Type> inputs, std::size_t outputs)
      : executable_(std::move(executable)),
        inputs_(std::move(inputs)),
        regions_{static_cast<int>(inputs_.size()), static_cast<int>(outputs)} {}

  std::vector<Tensor> run(std::span<const Tensor> inputs, const Context& context) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto agrees = [&](const Dim& dim, Index size) { return dim.evaluate(context.symbols) == size; };
      require(std::ranges::equal(inputs_[i].shape, inputs[i].shape(), agrees), "a value is {} where {} was expected",
              inputs[i].view(), inputs_[i]);
    }
    const std::shared_ptr<const Plan> plan = plan_for(context.symbols);
    context.arena.grow_to(plan->scratch_bytes);
    std::vector<std::byte*> bases(regions_.count());
    bases[Regions::scratch] = context.arena.data();
    for (int i = 0; i < regions_.inputs; ++i) bases[Regions::input(i)] = Tensor(inputs[i]).data();
    std::vector<Tensor> outputs;
    for (int i = 0; i < regions_.outputs; ++i)
      bases[regions_.output(i)] = outputs.emplace_back(plan->outputs[i].dtype, plan->outputs[i].extents()).data();
    plan->run(bases, {context.threads});
    return outputs;
  }

 private:
  struct Bound {
    Symbols symbols;
    std::shared_ptr<const Plan> plan;
  };

  std::shared_ptr<const Plan> plan_for(const Symbols& symbols) {
    const std::scoped_lock lock(mutex_);
    const auto bind = [&] {
      Bound bound{symbols.unread(), nullptr};
      bound.plan = executable_->bind(bound.symbols, regions_, {});
      return bound;
    };
    return plans_.find_or_add([&](const Bound& bound) { return bound.symbols.agrees_where_read(symbols); }, bind).plan;
  }

  std::unique_ptr<Executable> executable_;
  std::vector<Type> inputs_;
  Regions regions_;
  std::mutex mutex_;
  Recent<Bound> plans_{16};
};

/// Sets the operator's symbols from the shapes of the tensors that they describe.
void define_lengths(const op::Control& control, Types types, std::span<const Tensor> tensors, Symbols& symbols) {
  for (std::size_t i = 0; !control.defines.empty() && i < types.size(); ++i)
    for (int axis = 0; axis < types[i].rank(); ++axis)
      if (contains(control.defines, types[i].shape[axis]))
        symbols.set(types[i].shape[axis].last_symbol(), tensors[i].shape()[axis]);
}

bool is_true(const Tensor& flag) { return *flag.data() != std::byte{0}; }

Tensor stacked(std::vector<Tensor> slices, const Type& type, const op::Loop& loop, Symbols& symbols) {
  for (Tensor& slice : slices) slice = slice.reshaped(joined({1}, slice.shape()));
  if (!slices.empty()) return evaluate(op::Concat{0}, slices).front();
  Extents shape;
  for (const Dim& dim : type.shape) shape.push_back(contains(loop.defines, dim) ? 0 : dim.evaluate(symbols));
  return {type.dtype, shape};
}

std::vector<Tensor> run_loop(const op::Loop& loop, const Routine& body, std::span<const Tensor> inputs,
                             const Context& context) {
  const Index limit = inputs[0].as<Index>()[0];
  std::vector<Tensor> arguments(inputs.begin() + 1, inputs.end());
  const std::span carried = std::span(arguments).subspan(1, loop.carried.size());
  std::vector<std::vector<Tensor>> stacks(loop.results.size() - carried.size());
  bool goes_on = is_true(inputs[1]);
  for (Index i = 0; i < limit && goes_on; ++i) {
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
  Action action;
  if (const auto* choice = op_as<op::If>(node.op)) {
    action = [yes = lower(choice->then_branch), no = lower(choice->else_branch)](auto inputs, const Context& context) {
      return (is_true(inputs[0]) ? yes : no)->run(inputs.subspan(1), context);
    };
  } else if (const auto* loop = op_as<op::Loop>(node.op)) {
    action = [body = lower(loop->body), facts = op::Loop{*loop, nullptr, loop->carried}](
                 auto inputs, const Context& context) { return run_loop(facts, *body, inputs, context); };
  } else {
    action = [symbols = op_as<op::Measure>(node.op)->defines](std::span<const Tensor> inputs, const Context& context) {
      const Elements<Index> values(inputs[0]);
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

/// Takes the computing nodes from `first` on, and makes the `wanted` values that shapes alone decide.
void Routine::add_stage(std::span<Node* const> nodes, std::size_t first, const Values& wanted, Device& device,
                        const Dim& streams) {
  const auto is_computed = [](const Value* value) {
    return value->known == Value::at_run && !value->made_by<op::Input>() && !is_control(value->node);
  };
  Values outputs;
  for (Value* value : wanted) {
    if (value->is_constant()) initial_slots_[value->id] = value->tensor();
    if (value->known == Value::at_bind && !contains(outputs, value)) outputs.push_back(value);
  }

  // Values of shapes alone are made again in each stage that needs them, where they cost nothing.
  std::vector<int> uses(initial_slots_.size());
  for (const Value* value : outputs) ++uses[value->id];
  std::vector<Node*> members;
  for (std::size_t i = nodes.size(); i-- > 0;) {
    Node* node = nodes[i];
    const auto is_used = [&](const Value& value) { return value.known == Value::at_bind && uses[value.id] > 0; };
    if (!(i >= first && is_computed(node->output())) && std::ranges::none_of(node->outputs, is_used)) continue;
    members.push_back(node);
    for (Value& value : node->outputs)
      if (value.known == Value::at_run && uses[value.id] < value.users) outputs.push_back(&value);
    for (const Value* input : node->inputs) ++uses[input->id];
  }
  if (outputs.empty()) return;

  Values arguments;
  Subgraph part(arguments);
  Values copies(initial_slots_.size());
  for (auto node = members.rbegin(); node != members.rend(); ++node) {
    Values inputs;
    for (Value* input : (*node)->inputs) inputs.push_back(copies[input->id] ? copies[input->id] : part.capture(input));
    Node& copy = part.graph->add((*node)->op, inputs, (*node)->name);
    for (std::size_t i = 0; i < copy.outputs.size(); ++i) copies[(*node)->outputs[i].id] = &copy.outputs[i];
  }
  for (const Value* output : outputs) part.graph->outputs.push_back(copies[output->id]);

  const auto stage =
      std::make_shared<Stage>(device.lower(std::move(*part.graph), streams), types_of(arguments), outputs.size());
  steps_.push_back({std::bind_front(&Stage::run, stage), slots_of(arguments), slots_of(outputs)});
}

Routine::Routine(Graph& graph, Device& device, const Dim& streams, int first_state) {
  graph.prune();
  initial_slots_.resize(graph.value_count());
  const std::span nodes(graph.nodes());
  std::size_t first = 0;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    Node& node = *nodes[i];
    if (const auto* input = op_as<op::Input>(node.op))
      arguments_.emplace_back(node.output()->id, input->index + (input->is_state ? first_state : 0));
    if (!is_control(&node)) continue;
    add_stage(nodes.first(i), std::exchange(first, i), node.inputs, device, streams);
    Step& step = steps_.emplace_back(Step{control(node, device, streams), slots_of(node.inputs)});
    for (const Value& output : node.outputs) step.outputs.push_back(output.id);
  }
  const Values results = joined(graph.outputs, graph.next_states);
  add_stage(nodes, first, results, device, streams);
  results_ = slots_of(results);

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
  for (const auto& [slot, position] : arguments_) slots[slot] = arguments[position];
  for (const Step& step : steps_) {
    std::vector<Tensor> results = step.action(read(step.inputs), context);
    for (const int slot : step.expired) slots[slot].reset();
    for (std::size_t i = 0; i < results.size(); ++i) slots[step.outputs[i]] = std::move(results[i]);
  }
  return read(results_);
}

}  // namespace legato
