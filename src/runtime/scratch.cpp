#include "runtime/scratch.hpp"

#include <set>

#include "runtime/open_call.hpp"

namespace legato::detail {

Scratch::Entry::Entry(Scratch& scratch, const Engine& engine) : is_in_use_(scratch.is_in_use_) {
  require(!scratch.engine_ || scratch.engine_.get() == &engine, "the workspace belongs to another program");
  require(!is_in_use_.exchange(true, std::memory_order_acquire), "the workspace is already in use by another call");
  scratch.outputs_.clear();
}

Scratch& Scratch::of_this_thread() {
  thread_local Scratch scratch;
  return scratch;
}

Scratch::Scratch(std::shared_ptr<const Engine> engine, std::span<const TensorView> inputs, Index streams)
    : engine_(std::move(engine)) {
  Symbols symbols = engine_->signature().read_inputs(inputs);
  const std::vector<Type> states = engine_->outline().initial_types(symbols);
  if (const Timeline* timeline = engine_->timeline()) {
    // Every call of a sequence's start, and then one round of those that repeat.
    const Index frames = engine_->signature().frames_in(inputs);
    const Index end = timeline->settled() + frames + std::lcm(frames, timeline->period());
    for (Index position = 0; position < end; position += frames > 0 ? frames : end) {
      timeline->time_step(position, frames, timing_);
      const Call call{inputs, timing_};
      if (std::ranges::none_of(bindings_, [&](const auto& binding) { return binding->accepts(call); }))
        keep_ready(engine_->bind(call, states), streams);
    }
  } else {
    keep_ready(engine_->bind({inputs}, states), streams);
  }
  engine_->expect(*bindings_.front());

  Index input_bytes = 0;
  for (const Binding::Array& input : bindings_.front()->inputs)
    input_bytes += round_up(input.bytes * streams + 1, kAlignment);
  copied_inputs_.resize(input_bytes);
  gathered_inputs_.grow_to(input_bytes);
  ordered_.reserve(inputs.size());
  per_stream_.reserve(inputs.size());
  inputs_.reserve(inputs.size());
  outputs_.reserve(bindings_.front()->outputs.size() * streams);
  shape_.reserve(kMaxRank + 1);
  streams_.reserve(streams);
  groups_.reserve(streams);
}

std::vector<std::string> Scratch::real_time_obstacles() const {
  if (engine_->asks_if_fresh()) return {"a state whose first value is computed"};
  std::set<std::string> found;
  for (const auto& binding : bindings_) {
    if (binding->routine()) return {"control flow or shapes that depend on tensor data"};
    const Plan& plan = binding->plan();
    if (plan.state != plan.next_state) found.insert("a state that changes its shape");
    if (plan.may_fail && streams_.capacity() > 1)
      found.insert("steps that can fail, which several streams undo from copies");
    std::ranges::move(plan.real_time_obstacles(), std::inserter(found, found.end()));
  }
  return {found.begin(), found.end()};
}

void Scratch::keep_ready(const std::shared_ptr<const Binding>& binding, Index streams) {
  bindings_.push_back(binding);
  for (Index group = 1; !binding->routine() && group <= std::min(streams, binding->largest_group); group *= 2)
    lane_.make_room(engine_->plan(*binding, group), engine_->timeline() ? bytes_to_part(*binding, group) : 0);
}

std::span<const TensorView> Scratch::in_order(const Engine& engine, const Inputs& inputs) {
  const std::vector<Port>& ports = engine.signature().inputs;
  const std::span<const NamedInput> named = inputs.named();
  if (named.empty() && inputs.ordered().size() == ports.size()) return readable(engine, inputs.ordered());
  if (!inputs.ordered().empty())
    fail("{} inputs were given, but the inputs are {}", inputs.ordered().size(), list_names(ports));

  ordered_.resize(ports.size());
  for (const NamedInput& input : named) ordered_[engine.signature().find_input(input.name)] = input.tensor;
  for (const Port& port : ports) {
    const auto count = std::ranges::count(named, port.name, &NamedInput::name);
    if (count != 1) fail("input '{}' ({}) is {}", port.name, to_string(port), count == 0 ? "missing" : "given twice");
  }
  return readable(engine, ordered_);
}

std::span<const TensorView> Scratch::readable(const Engine& engine, std::span<const TensorView> inputs) {
  const auto is_copied = [&](std::size_t i) {
    if (engine.memory() && is_on_device(engine.memory(), inputs[i])) return engine.signature().is_small(i);
    return !inputs[i].strides.empty() && inputs[i].data != nullptr;
  };
  const auto room_for = [&](std::size_t i) { return round_up(static_cast<Index>(inputs[i].bytes()) + 1, kAlignment); };
  Index room = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) room += is_copied(i) ? room_for(i) : 0;
  if (room == 0) [[likely]]
    return inputs;
  if (inputs.data() != ordered_.data()) ordered_.assign(inputs.begin(), inputs.end());
  gathered_inputs_.grow_to(room);
  std::byte* next = gathered_inputs_.data();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_copied(i)) continue;
    TensorView& input = ordered_[i];
    if (input.strides.empty()) copy_bytes(engine.memory(), next, input.data, static_cast<Index>(input.bytes()));
    else input.copy_to(next);
    input = {input.dtype, input.shape, std::exchange(next, next + room_for(i))};
  }
  return ordered_;
}

void Scratch::require_stacked(const Engine& engine, std::span<const TensorView> inputs, Index count,
                              std::string_view what) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(!inputs[i].shape.empty() && inputs[i].shape.front() == count,
            "input '{}' is {}, but its first axis must count the {} {}", engine.signature().inputs[i].name, inputs[i],
            count, what);
  }
}

std::span<const TensorView> Scratch::share_of(std::span<const TensorView> inputs, Index part) {
  per_stream_.resize(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    per_stream_[i] = {inputs[i].dtype, inputs[i].shape.subspan(1), nullptr};
    per_stream_[i].data = static_cast<const std::byte*>(inputs[i].data) + part * per_stream_[i].bytes();
  }
  return per_stream_;
}

const Binding& Scratch::prepare(StreamState& stream, std::span<const TensorView> inputs) {
  const Timeline* timeline = stream.engine().timeline();
  if (stream.engine().asks_if_fresh()) [[unlikely]] {
    timing_.clear();
    for (std::size_t i = 0; i < stream.engine().state_count(); ++i) timing_.push_back(stream.is_unset(i) ? 1 : 0);
    return stream.prepare({inputs, timing_}, {});
  }
  if (timeline == nullptr) return stream.prepare({inputs}, bindings_);
  timeline->time_step(stream.position(), stream.engine().signature().frames_in(inputs), timing_);
  return stream.prepare({inputs, timing_}, bindings_);
}

void Scratch::place_outputs(const Binding& binding, std::optional<Index> count, OutputSink& sink) {
  for (std::size_t i = 0; i < binding.outputs.size(); ++i) {
    const Binding::Array& output = binding.outputs[i];
    if (count) {
      shape_.assign(1, *count);
      shape_.insert(shape_.end(), output.shape.begin(), output.shape.end());
    }
    outputs_.emplace_back(static_cast<std::byte*>(sink.place(i, output.dtype, count ? shape_ : output.shape)),
                          output.bytes * count.value_or(1));
  }
}

void Scratch::place_inputs(const Engine& engine, std::span<const TensorView> inputs, OutputSink& sink) {
  inputs_.resize(inputs.size());
  Index room = 0;
  bool overlaps = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    std::byte* input = inputs_[i] = static_cast<std::byte*>(const_cast<void*>(inputs[i].data));
    const auto bytes = static_cast<Index>(inputs[i].bytes());
    require(input != nullptr || bytes == 0, "input {} has no data", i);
    room += round_up(bytes, kAlignment);
    for (const std::span<std::byte> output : outputs_)
      overlaps =
          overlaps || (std::less()(input, output.data() + output.size()) && std::less()(output.data(), input + bytes));
  }
  if (overlaps) [[unlikely]] {
    if (std::ssize(copied_inputs_) < room) copied_inputs_.resize(room);
    std::byte* copy = copied_inputs_.data();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto bytes = static_cast<Index>(inputs[i].bytes());
      copy_bytes(engine.memory(), copy, std::exchange(inputs_[i], copy), bytes);
      copy += round_up(bytes, kAlignment);
    }
  }
  sink.ready();
}

void Scratch::run_one(const Engine& engine, const Binding& binding, StreamState* stream,
                      std::span<const TensorView> inputs, OutputSink& sink) {
  if (binding.routine()) [[unlikely]] {
    OpenCall call(engine, lane_.arena, most_threads(engine));
    sink.ready();
    call.run(binding, stream, inputs);
    return call.finish(sink, false);
  }
  place_outputs(binding, {}, sink);
  place_inputs(engine, inputs, sink);
  const Plan& plan = binding.plan();
  lane_.make_room(plan);
  std::ranges::copy(inputs_, lane_.regions.begin() + Regions::input(0));
  for (int i = 0; i < plan.regions.outputs; ++i) lane_.regions[plan.regions.output(i)] = outputs_[i].data();
  if (stream != nullptr) lane_.regions[plan.regions.state(0)] = stream->block().for_plan();
  plan.run(lane_.regions, {.threads = most_threads(engine), .may_cancel = true});
  if (stream != nullptr) stream->commit(engine.signature().frames_in(inputs));
}

void Scratch::run(const Engine& engine, StreamState* stream, const Inputs& inputs, OutputSink& sink) {
  const Entry entry(*this, engine);
  const std::span<const TensorView> tensors = in_order(engine, inputs);
  if (const Engine& smaller = engine.for_batch(tensors); &smaller != &engine) [[unlikely]]
    return run_one(smaller, *smaller.bind({tensors}, {}), nullptr, tensors, sink);
  if (stream != nullptr) {
    const Claim claim(*stream);
    return run_one(engine, prepare(*stream, tensors), stream, tensors, sink);
  }
  require(!engine.timeline(), "the program has a time axis, so it runs through a stream");
  if (!engine.signature().states.empty())
    fail("the program has states ({}), so it runs through a stream", list_names(engine.signature().states));
  const bool is_bound = !bindings_.empty() && bindings_.front()->accepts({tensors});
  const std::shared_ptr<const Binding> binding = is_bound ? bindings_.front() : engine.bind({tensors}, {});
  run_one(engine, *binding, nullptr, tensors, sink);
}

PlanInfo Scratch::describe(const Engine& full, const Inputs& inputs) {
  const Entry entry(*this, full);
  const std::span<const TensorView> tensors = in_order(full, inputs);
  const Engine& engine = full.for_batch(tensors);
  Symbols symbols = engine.signature().read_inputs(tensors);
  timing_.clear();
  if (const Timeline* timeline = engine.timeline())
    timeline->time_step(timeline->settled(), engine.signature().frames_in(tensors), timing_);
  const auto binding = engine.bind({tensors, timing_}, engine.outline().initial_types(symbols));
  require(binding->routine() == nullptr,
          "there is no one plan, since tensor data decides the program's shapes or its path");
  return engine.describe(*binding);
}

void Scratch::finish(StreamState& stream, OutputSink& sink) {
  const Engine& engine = stream.engine();
  const Signature& signature = engine.signature();
  const Entry entry(*this, engine);
  const Claim claim(stream);
  const auto& time = signature.time();
  if (!time) return;
  if (stream.position() == 0) {
    // No sequence has begun, so this is no step of the model.
    for (std::size_t i = 0; const Port& port : signature.final_outputs) {
      Extents shape;
      for (const Axis& axis : port.shape.value()) shape.push_back(axis.size.value_or(0));
      const Tensor zeros(port.dtype, shape);
      copy_bytes(engine.memory(), sink.place(i++, port.dtype, shape), zeros.data(), static_cast<Index>(zeros.bytes()));
    }
    return stream.reset_from(signature.states.size());
  }

  std::vector<Tensor> kept;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) kept.push_back(stream.read(signature.states.size() + i));
  const std::vector<TensorView> inputs(kept.begin(), kept.end());
  Symbols symbols = signature.read_inputs(inputs);
  symbols.set(time->last_symbol(), stream.position());
  engine.timeline()->time_finish(stream.position(), symbols, timing_);
  run_one(engine, stream.prepare({inputs, timing_, stream.position()}, {}), &stream, inputs, sink);
  stream.reset_from(signature.states.size());
}

}  // namespace legato::detail
