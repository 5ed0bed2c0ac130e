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

std::vector<Type> Binding::types_of(std::span<const Array> arrays) {
  std::vector<Type> types;
  types.reserve(arrays.size());
  for (const Array& array : arrays) types.push_back(type_of({array.dtype, array.shape, nullptr}));
  return types;
}

Variant::Variant(Route route, const Signature& signature, Device& device) : guards(std::move(route.guards)) {
  if (route.refusal) throw Error(*route.refusal);
  Draft& draft = route.draft;
  if (!draft.is_cached() && Routine::is_needed_for(draft.graph()))
    routine = std::make_unique<Routine>(draft.graph(), device, signature.stream_count(),
                                        static_cast<int>(signature.inputs.size()));
  else lowered.emplace(std::move(draft), device, signature.stream_count());
}

namespace detail {

Engine::Engine(std::shared_ptr<Blueprint> blueprint, Settings settings, std::shared_ptr<Device> device,
               const Engine* full)
    : blueprint_(blueprint),
      outline_(blueprint->outline),
      signature_(outline_.ports),
      settings_(std::move(settings)),
      device_(std::move(device)),
      memory_(device_->memory()),
      batch_(outline_.batch()),
      mutex_(full ? full->mutex_ : own_mutex_),
      // Chunks that a stride does not divide take their plans in turn, and so do the lengths of a growing cache.
      bindings_(signature_.time() || !signature_.states.empty() ? 256 : 32) {
  if (std::optional<Route> first = blueprint->take_first_route()) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Variant> variant = lower(std::move(*first), signature_.outputs.size());
    if (timeline()) step_ = variant;
    else variants_.add(variant);
  }
  Symbols unset;
  initial_layout_ = unset_layout_ = std::make_shared<const StateLayout>(outline_.initial_types(unset));
  if (timeline()) bind_usual_step();
  else if (outline_.has_one_route) bind_only_call();
}

const Engine& Engine::smaller_batches(const TensorView& first) const {
  const std::scoped_lock lock(smaller_mutex_);
  try {
    if (!smaller_) smaller_ = std::make_unique<const Engine>(blueprint_->smaller_batches(), settings_, device_, this);
  } catch (const Error&) {
    fail("input '{}' must be {}, not {}: the file may rest on the length of its first axis", signature_.inputs[0].name,
         to_string(signature_.inputs[0]), first);
  }
  return *smaller_;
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
  if (outline_.initial_states.empty() ||
      std::ranges::all_of(signature_.states, [](const Port& state) { return fixed_shape(state).has_value(); }))
    opening_ = bind({inputs}, initial_layout_->types());
}

std::shared_ptr<Variant> Engine::lower(Route route, std::size_t outputs) const {
  if (Draft& draft = route.draft; !route.refusal) {
    require(std::cmp_equal(draft.outputs, outputs) && std::cmp_equal(draft.next_states, state_count()),
            "the graph does not have the program's ports");
    std::vector<std::string> refused;
    if (!draft.is_cached())
      for (const auto& [node, reason] : objections(*device_, draft.graph()))
        refused.push_back(fmt::format("{}: {}", node, reason));
    require(refused.empty(), "device '{}' cannot run {}", settings_.device, fmt::to_string(fmt::join(refused, "; ")));
  }
  return std::make_shared<Variant>(std::move(route), signature_, *device_);
}

std::shared_ptr<const StateLayout> Engine::initial_layout() const {
  const std::scoped_lock lock(mutex_);
  return initial_layout_;
}

void Engine::expect(const Binding& binding) const {
  const std::scoped_lock lock(mutex_);
  initial_layout_ = binding.state;
}

std::vector<TensorView> Engine::inputs_of(Shapes& shapes, std::string_view user) const {
  for (const auto& [name, shape] : shapes) signature_.find_input(name);
  std::vector<TensorView> tensors;
  for (const Port& port : signature_.inputs) {
    if (const auto fixed = fixed_shape(port)) shapes.try_emplace(port.name, *fixed);
    require(shapes.contains(port.name), "input '{}' is {}, so {} needs its shape", port.name, to_string(port), user);
    tensors.emplace_back(port.dtype, shapes[port.name], nullptr);
  }
  return tensors;
}

std::shared_ptr<Variant> Engine::variant_for(Symbols& symbols) const {
  return variants_.find_or_add([&](const auto& variant) { return passes(variant->guards, symbols); },
                               [&] { return lower(blueprint_->route_for(symbols), signature_.outputs.size()); });
}

void Engine::add_plan(Binding& binding, Types states) const {
  const Lowered& lowered = binding.variant_->lowered.value();
  try {
    binding.plans_[0] = lowered.bind(binding.symbols_, Binding::types_of(binding.inputs), states);
  } catch (const Error&) {
    if (!timeline()) blueprint_->explain(binding.symbols_);
    throw;
  }
  binding.is_bound_[0] = true;
  const Plan& plan = binding.plan();
  for (std::size_t i = 0; i < signature_.states.size(); ++i)
    require_next_state(signature_.states[i], plan.next_state->slots[i].shape);

  binding.state = plan.state;
  for (const Type& type : plan.outputs) binding.outputs.push_back(array_of({type.dtype, type.extents(), nullptr}));
  // A growing state is read where it lies, which a group could not do.
  if (lowered.executable().takes_groups() && plan.state == plan.next_state) {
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
  std::ranges::transform(inputs, std::back_inserter(binding->inputs), array_of);
  for (std::size_t i = 0; asks_if_fresh() && i < call.timing.size(); ++i)
    binding->symbols_.set(signature_.fresh_symbol(i), call.timing[i]);
  binding->variant_ = timeline() ? timed_variant(call, states, binding->symbols_) : variant_for(binding->symbols_);
  if (binding->routine()) binding->state = std::make_shared<const StateLayout>(states);
  else add_plan(*binding, states);

  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Binding::Array& array = binding->inputs[i];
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
      binding.plans_.at(level) = binding.variant_->lowered.value().bind(symbols, Binding::types_of(binding.inputs),
                                                                        binding.plan().state->types(), streams);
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
  if (!stages) stages = std::make_unique<Stages>(blueprint_->stages_for(symbols), *device_, signature_.stream_count());
  return *(binding.chunk_plan_ = std::make_unique<ChunkPlan>(*stages, signature_, symbols,
                                                             Binding::types_of(joined(binding.inputs, binding.outputs)),
                                                             binding.state->types()));
}

PlanInfo Engine::describe(const Binding& binding) const {
  const std::scoped_lock lock(mutex_);
  const Lowered& lowered = binding.variant_->lowered.value();
  Symbols symbols = binding.symbols_;
  const std::vector<Type> states = binding.state->types();
  auto info = lowered.executable().describe(symbols, binding.plan().regions, states);
  require(info.has_value(), "device '{}' has no plan to show", settings_.device);
  return std::move(*info);
}

}  // namespace detail
}  // namespace legato
