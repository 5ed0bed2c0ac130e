#include "runtime/engine.hpp"

namespace legato {
namespace {

constexpr std::size_t kMaxVariants = 16;
constexpr std::size_t kMaxBindings = 32;
/// A group's scratch memory and states should stay in a core's own cache.
constexpr Index kGroupBytes = Index{512} << 10;

/// The first entry that matches, or a new one, which then leads a list of bounded length.
template <class List, class Matches, class Make>
auto find_or_add(List& list, std::size_t limit, const Matches& matches, const Make& make) {
  if (const auto found = std::ranges::find_if(list, matches); found != list.end()) {
    list.splice(list.begin(), list, found);
  } else {
    list.push_front(make());
    if (list.size() > limit) list.pop_back();
  }
  return list.front();
}

Binding::Array array_of(const TensorView& tensor) {
  return {tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}, static_cast<Index>(tensor.bytes())};
}

bool has_types(const StateLayout& layout, Types types) {
  return std::ranges::equal(layout.slots, types, [](const StateLayout::Slot& slot, const Type& type) {
    return std::equal(slot.shape.begin(), slot.shape.end(), type.shape.begin(), type.shape.end());
  });
}

}  // namespace

std::optional<Extents> fixed_shape(const Port& port) {
  if (!port.shape) return {};
  Extents shape;
  for (const Axis& axis : *port.shape) {
    if (!axis.size) return {};
    shape.push_back(*axis.size);
  }
  return shape;
}

bool Binding::accepts(std::span<const TensorView> tensors) const {
  return std::ranges::equal(inputs, tensors, [](const Array& array, const TensorView& tensor) {
    return array.dtype == tensor.dtype &&
           std::ranges::equal(array.shape, tensor.shape, [](Index a, Index b) { return a == b; }) &&
           (!array.value || (tensor.data != nullptr && *array.value == scalar_value(tensor)));
  });
}

namespace detail {

Engine::Engine(const Model& model, const Options& options)
    : signature_(model.source(), options), device_(open_device(options.device)) {
  Trace trace = signature_.probe();
  learn_interface(trace);
  const bool is_only_variant = trace.guards.empty();
  variants_.push_back(lower(std::move(trace)));

  Symbols symbols = signature_.default_symbols();
  std::vector<Type> states;
  for (std::size_t i = 0; i < initial_types_.size(); ++i) states.push_back(initial_type(i, symbols));
  initial_layout_ = std::make_shared<const StateLayout>(states);

  // Where there is only one kind of call, even the first finds its plan ready.
  std::vector<Extents> shapes;
  std::vector<TensorView> inputs;
  for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
    auto shape = fixed_shape(signature_.inputs[i]);
    if (!shape || signature_.value_symbol(i)) return;
    inputs.emplace_back(signature_.inputs[i].dtype, shapes.emplace_back(std::move(*shape)), nullptr);
  }
  if (is_only_variant) bind(inputs, states);
}

void Engine::learn_interface(const Trace& trace) {
  for (std::size_t i = 0; i < trace.states.size(); ++i) {
    Type& initial = initial_types_.emplace_back(trace.states[i]);
    Axes& growing = growing_axes_.emplace_back();
    for (int axis = 0; axis < initial.rank(); ++axis) {
      Dim& dim = initial.shape[axis];
      const Dim& next = trace.graph.next_states[i]->dim(axis);
      if (!signature_.is_state_symbol(dim.last_symbol())) continue;
      if (next != dim && next.grows_with(dim.last_symbol())) growing.push_back(axis);
      dim = contains(growing, axis) ? 0 : next;
    }
  }
  if (!trace.guards.empty()) return;  // Other variants may have other outputs.
  for (std::size_t i = 0; i < signature_.outputs.size(); ++i) {
    const Type& type = trace.graph.outputs[i]->type;
    std::vector<Axis> axes;
    for (const Dim& dim : type.shape) axes.push_back(dim.is_constant() ? Axis{dim.value()} : Axis{{}, to_string(dim)});
    signature_.outputs[i].dtype = type.dtype;
    signature_.outputs[i].shape = std::move(axes);
  }
}

std::shared_ptr<Variant> Engine::lower(Trace trace) const {
  return std::make_shared<Variant>(
      Variant{std::move(trace.guards), device_->lower(std::move(trace.graph), signature_.stream_count())});
}

std::shared_ptr<const StateLayout> Engine::initial_layout() const {
  const std::scoped_lock lock(mutex_);
  return initial_layout_;
}

Type Engine::initial_type(std::size_t state, Symbols& symbols) const {
  Type type = initial_types_[state];
  for (Dim& dim : type.shape) dim = std::max<Index>(dim.evaluate(symbols), 0);
  return type;
}

std::shared_ptr<Variant> Engine::variant_for(Symbols& symbols) const {
  const Decide decide = [&](const Dim& condition) { return condition.evaluate(symbols) != 0; };
  const auto passes = [&](const Trace::Guard& guard) { return decide(guard.condition) == guard.holds; };
  return find_or_add(
      variants_, kMaxVariants, [&](const auto& variant) { return std::ranges::all_of(variant->guards, passes); },
      [&] { return lower(signature_.trace(decide)); });
}

Regions Engine::regions_for(Index streams) const {
  return {static_cast<int>(signature_.inputs.size()), static_cast<int>(signature_.outputs.size()),
          static_cast<int>(streams)};
}

std::shared_ptr<const Binding> Engine::new_binding(std::span<const TensorView> inputs, Types states,
                                                   Symbols symbols) const {
  signature_.read_states(states, symbols);
  const std::shared_ptr<Binding> binding(new Binding(std::move(symbols)));
  binding->variant_ = variant_for(binding->symbols_);
  Executable& executable = *binding->variant_->executable;
  binding->plans_[0] = executable.bind(binding->symbols_, regions_for(1), states);
  binding->is_bound_[0] = true;
  const Plan& plan = binding->plan();

  for (std::size_t i = 0; i < states.size(); ++i) {
    const Extents& next = plan.next_state->slots[i].shape;
    if (!fits(signature_.states[i], next))
      fail("state '{}' is {}, but would become {}", signature_.states[i].name, to_string(signature_.states[i]), next);
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    binding->inputs.push_back(array_of(inputs[i]));
    if (const auto symbol = signature_.value_symbol(i); symbol && binding->symbols_.was_read(*symbol)) {
      require(inputs[i].data != nullptr, "the plan depends on the value of input '{}'; make it a constant",
              signature_.inputs[i].name);
      binding->inputs.back().value = scalar_value(inputs[i]);
    }
  }
  for (const Type& type : plan.outputs) binding->outputs.push_back(array_of({type.dtype, type.extents(), nullptr}));
  if (executable.takes_groups()) {
    const Index fitting = kGroupBytes / (plan.scratch_bytes + plan.state->bytes + 1);
    binding->largest_group =
        static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(fitting, 1, Binding::kMaxGroup)));
  }
  if (has_types(*initial_layout_, states)) initial_layout_ = plan.state;
  return binding;
}

std::shared_ptr<const Binding> Engine::bind(std::span<const TensorView> inputs, Types states) const {
  const auto describe_call = [&] {
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      parts.push_back(fmt::format("'{}' as {}", signature_.inputs[i].name, inputs[i]));
    for (std::size_t i = 0; i < states.size(); ++i)
      if (!fixed_shape(signature_.states[i]))
        parts.push_back(fmt::format("state '{}' as {}", signature_.states[i].name, states[i]));
    return fmt::format("with {}", parts.empty() ? "no inputs" : comma_list(parts));
  };
  const std::scoped_lock lock(mutex_);
  return find_or_add(
      bindings_, kMaxBindings,
      [&](const auto& binding) { return binding->accepts(inputs) && has_types(*binding->plan().state, states); },
      [&] {
        Symbols symbols = signature_.read_inputs(inputs);
        return within(describe_call, [&] { return new_binding(inputs, states, std::move(symbols)); });
      });
}

const Plan& Engine::plan(const Binding& binding, Index streams) const {
  const int level = std::countr_zero(static_cast<std::uint64_t>(streams));
  if (!binding.is_bound_.at(level).load(std::memory_order_acquire)) {
    const std::scoped_lock lock(mutex_);
    if (!binding.plans_.at(level)) {
      Symbols symbols = binding.symbols_;
      symbols.set(signature_.stream_symbol(), streams);
      binding.plans_.at(level) =
          binding.variant_->executable->bind(symbols, regions_for(streams), binding.plan().state->types());
      binding.is_bound_.at(level).store(true, std::memory_order_release);
    }
  }
  return *binding.plans_.at(level);
}

}  // namespace detail
}  // namespace legato
