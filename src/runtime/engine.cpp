#include "runtime/engine.hpp"

#include <cstring>

namespace legato {
namespace {

/// A group's scratch memory and states should stay in a core's own cache, with some room to spare.
constexpr Index kGroupBytes = Index{896} << 10;
constexpr Index kLargestCachedGroup = 32;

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

void require_next_state(const Port& state, const Extents& shape) {
  if (!fits(state, shape)) fail("state '{}' is {}, but would become {}", state.name, to_string(state), shape);
}

bool Binding::accepts(const Call& call) const {
  return end_ == call.end && std::ranges::equal(timing_, call.timing) &&
         std::ranges::equal(inputs, call.inputs, [](const Array& array, const TensorView& tensor) {
           return array.dtype == tensor.dtype &&
                  std::ranges::equal(array.shape, tensor.shape, [](Index a, Index b) { return a == b; }) &&
                  (array.contents.empty() ||
                   (tensor.data != nullptr && std::memcmp(array.contents.data(), tensor.data, array.bytes) == 0));
         });
}

namespace detail {

Engine::Engine(const Model& model, const Options& options, const Engine* full)
    : signature_(model.source(), options),
      model_(model),
      options_(options),
      device_(full ? full->device_ : open_device(options.device, options.device_options, options.precision)),
      memory_(device_->memory()),
      mutex_(full ? full->mutex_ : own_mutex_),
      // Chunks that a stride does not divide take their plans in turn, and so do the lengths of a growing cache.
      bindings_(signature_.time() || !signature_.states.empty() ? 256 : 32) {
  signature_.is_time_endless = full == nullptr;
  std::optional<Trace> trace = signature_.probe();
  const bool has_one_variant = trace && trace->guards.empty();
  const bool streams = signature_.time() && !full;
  take_initial_states(trace);
  sizings_ = size_states(signature_, trace);
  if (trace && (has_one_variant || streams)) learn_outputs(*trace);
  if (streams) {
    stream_along_time(std::move(trace));
  } else if (trace) {
    const std::scoped_lock lock(mutex_);
    variants_.add(lower(std::move(*trace)));
  }
  if (!signature_.time() && signature_.states.empty() && !signature_.inputs.empty() &&
      signature_.inputs[0].shape.value().size() > 1)
    batch_ = signature_.inputs[0].shape.value()[0].size.value_or(0);

  Symbols unset;
  initial_layout_ = unset_layout_ = std::make_shared<const StateLayout>(initial_types(unset));
  if (streamed_) bind_usual_step();
  else if (has_one_variant) bind_only_call();
}

void Engine::take_initial_states(const std::optional<Trace>& trace) {
  signature_.preloads_states = trace.has_value();
  if (trace) initial_states_ = trace->initial_states;
  const auto is_about_freshness = [&](const Assumptions::Guard& guard) {
    const int symbol = guard.expression.last_symbol();
    return symbol >= signature_.fresh_symbol(0) && symbol < signature_.fresh_symbol(signature_.states.size());
  };
  // Any graph of the model has all of its reading nodes.
  asks_if_fresh_ =
      !signature_.source().states.empty() && (!trace || std::ranges::any_of(trace->guards, is_about_freshness));
  require(!asks_if_fresh_ || !signature_.time(), "it cannot stream, since it computes what a state starts as");
}

/// Where there is only one kind of call, even the first finds its plan ready.
void Engine::bind_only_call() {
  std::vector<Extents> shapes;
  std::vector<TensorView> inputs;
  for (const Port& input : signature_.inputs) {
    auto shape = fixed_shape(input);
    if (!shape || (!is_float(input.dtype) && element_count(*shape) <= kMaxSmallInput)) return;
    inputs.emplace_back(input.dtype, shapes.emplace_back(std::move(*shape)), nullptr);
  }
  if (initial_states_.empty() ||
      std::ranges::all_of(signature_.states, [](const Port& state) { return fixed_shape(state).has_value(); }))
    bind({inputs}, initial_layout_->types());
}

void Engine::learn_outputs(const Trace& trace) {
  for (std::size_t i = 0; i < signature_.outputs.size(); ++i) {
    const Type& type = trace.graph.outputs[i]->type;
    std::vector<Axis> axes;
    for (const Dim& dim : type.shape) axes.push_back(dim.is_constant() ? Axis{dim.value()} : Axis{{}, to_string(dim)});
    signature_.outputs[i].dtype = type.dtype;
    signature_.outputs[i].shape = std::move(axes);
  }
}

std::shared_ptr<Variant> Engine::lower(Trace trace) const {
  auto variant = std::make_shared<Variant>(Variant{std::move(trace.guards)});
  const Dim streams = signature_.stream_count();
  variant->outputs = static_cast<int>(trace.graph.outputs.size());
  trace.graph.prune();
  std::vector<std::string> refused;
  for (const auto& [node, reason] : objections(*device_, trace.graph))
    refused.push_back(fmt::format("{}: {}", node, reason));
  require(refused.empty(), "device '{}' cannot run {}", options_.device, fmt::to_string(fmt::join(refused, "; ")));
  if (Routine::is_needed_for(trace.graph))
    variant->routine =
        std::make_unique<Routine>(trace.graph, *device_, streams, static_cast<int>(signature_.inputs.size()));
  else variant->executable = device_->lower(std::move(trace.graph), streams);
  return variant;
}

std::shared_ptr<const StateLayout> Engine::initial_layout() const {
  const std::scoped_lock lock(mutex_);
  return initial_layout_;
}

void Engine::expect(const Binding& binding) const {
  const std::scoped_lock lock(mutex_);
  initial_layout_ = binding.state;
}

std::vector<Type> Engine::initial_types(Symbols& symbols) const {
  std::vector<Type> types;
  for (std::size_t i = 0; i < sizings_.size(); ++i) types.push_back(initial_type(i, symbols));
  return types;
}

Type Engine::initial_type(std::size_t state, Symbols& symbols) const {
  Type type = sizings_[state].initial;
  for (Dim& dim : type.shape) dim = std::max<Index>(dim.evaluate(symbols), 0);
  return type;
}

Trace Engine::trace_for(Symbols& symbols) const {
  return signature_.trace([&](const Dim& expression, bool) { return expression.evaluate(symbols); });
}

std::shared_ptr<Variant> Engine::variant_for(Symbols& symbols) const {
  const auto passes = [&](const Assumptions::Guard& guard) {
    return guard.expression.evaluate(symbols) == guard.value;
  };
  return variants_.find_or_add([&](const auto& variant) { return std::ranges::all_of(variant->guards, passes); },
                               [&] { return lower(trace_for(symbols)); });
}

Regions Engine::regions_for(const Variant& variant, Index streams) const {
  return {static_cast<int>(signature_.inputs.size()), variant.outputs, static_cast<int>(streams)};
}

void Engine::add_plan(Binding& binding, Types states) const {
  Executable& executable = *binding.variant_->executable;
  try {
    binding.plans_[0] = executable.bind(binding.symbols_, regions_for(*binding.variant_, 1), states);
  } catch (const Error&) {
    if (streamed_) throw;
    // The graph as imported says the same in the model's own nodes and shapes.
    Graph plain = trace_for(binding.symbols_).graph;
    plain.prune();
    const BoundGraph checked(plain, binding.symbols_);
    throw;
  }
  binding.is_bound_[0] = true;
  const Plan& plan = binding.plan();
  for (std::size_t i = 0; i < signature_.states.size(); ++i)
    require_next_state(signature_.states[i], plan.next_state->slots[i].shape);

  binding.state = plan.state;
  for (const Type& type : plan.outputs) binding.outputs.push_back(array_of({type.dtype, type.extents(), nullptr}));
  // A growing state is read where it lies, which a group could not do.
  if (executable.takes_groups() && plan.state == plan.next_state) {
    const Index fitting = kGroupBytes / (plan.scratch_bytes + plan.state->bytes + 1);
    // But reading the weights should take a small share of a group's time, at about a byte for each multiply-add.
    const Index sharing = std::min<Index>(8 * plan.weight_bytes / (plan.work + 1), kLargestCachedGroup / 2);
    binding.largest_group = static_cast<Index>(
        std::bit_floor<std::uint64_t>(std::clamp<Index>(std::max(fitting, sharing), 1, kLargestCachedGroup)));
    if (plan.wanted_group > 0) binding.largest_group = std::min(plan.wanted_group, Binding::kMaxGroup);
  }
}

std::shared_ptr<const Binding> Engine::new_binding(const Call& call, Types states, Symbols symbols) const {
  const std::span<const TensorView> inputs = call.inputs;
  signature_.read_states(states, symbols);
  const std::shared_ptr<Binding> binding(new Binding(std::move(symbols)));
  binding->timing_.assign(call.timing.begin(), call.timing.end());
  binding->end_ = call.end;
  for (std::size_t i = 0; asks_if_fresh_ && i < call.timing.size(); ++i)
    binding->symbols_.set(signature_.fresh_symbol(i), call.timing[i]);
  binding->variant_ = streamed_ ? timed_variant(call, states, binding->symbols_) : variant_for(binding->symbols_);
  if (binding->routine()) binding->state = std::make_shared<const StateLayout>(states);
  else add_plan(*binding, states);

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Binding::Array& array = binding->inputs.emplace_back(array_of(inputs[i]));
    if (!signature_.depends_on_values(i, binding->symbols_)) continue;
    const auto* data = static_cast<const std::byte*>(inputs[i].data);
    require(data != nullptr, "the plan depends on the value of input '{}'; make it a constant",
            signature_.inputs[i].name);
    array.contents.assign(data, data + array.bytes);
  }
  if (!call.end && has_types(*initial_layout_, states) && binding->state->bytes == initial_layout_->bytes)
    initial_layout_ = binding->state;
  return binding;
}

std::shared_ptr<const Binding> Engine::bind(const Call& call, Types states) const {
  const std::span<const TensorView> inputs = call.inputs;
  const auto describe_call = [&] {
    if (call.end) return fmt::format("at the end of {} frames", *call.end);
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      parts.push_back(fmt::format("'{}' as {}", signature_.inputs[i].name, inputs[i]));
    for (std::size_t i = 0; i < signature_.states.size(); ++i)
      if (!fixed_shape(signature_.states[i]))
        parts.push_back(fmt::format("state '{}' as {}", signature_.states[i].name, states[i]));
    constexpr std::size_t kMostListed = 5;  // A decoder's dozens of caches would bury the cause.
    if (const std::size_t count = parts.size(); count > kMostListed) {
      parts.resize(kMostListed);
      parts.back() = fmt::format("and {} more", count - kMostListed + 1);
    }
    return fmt::format("with {}", parts.empty() ? "no inputs" : comma_list(parts));
  };
  const std::scoped_lock lock(mutex_);
  return bindings_.find_or_add(
      [&](const auto& binding) { return binding->accepts(call) && has_types(*binding->state, states); },
      [&] {
        Symbols symbols = signature_.read_inputs(inputs);
        return within(describe_call, [&] { return new_binding(call, states, std::move(symbols)); });
      });
}

const Plan& Engine::plan(const Binding& binding, Index streams) const {
  const int level = std::countr_zero(static_cast<std::uint64_t>(streams));
  if (!binding.is_bound_.at(level).load(std::memory_order_acquire)) {
    const std::scoped_lock lock(mutex_);
    if (!binding.plans_.at(level)) {
      Symbols symbols = binding.symbols_;
      symbols.set(signature_.stream_symbol(), streams);
      binding.plans_.at(level) = binding.variant_->executable->bind(symbols, regions_for(*binding.variant_, streams),
                                                                    binding.plan().state->types());
      binding.is_bound_.at(level).store(true, std::memory_order_release);
    }
  }
  return *binding.plans_.at(level);
}

const ChunkPlan& Engine::chunk_plan(const Binding& binding) const {
  const std::scoped_lock lock(mutex_);
  if (binding.chunk_plan_) return *binding.chunk_plan_;
  Symbols symbols = binding.symbols_;
  std::unique_ptr<Stages>& stages = binding.variant_->stages;
  if (!stages) stages = std::make_unique<Stages>(trace_for(symbols).graph, signature_, *device_);
  return *(binding.chunk_plan_ = std::make_unique<ChunkPlan>(*stages, signature_, symbols, binding.state->types()));
}

}  // namespace detail
}  // namespace legato
