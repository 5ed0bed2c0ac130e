#include "runtime/scratch.hpp"

#include "runtime/open_call.hpp"

namespace legato::detail {
namespace {

/// Holds several streams for the length of a call.
class Claims {
 public:
  explicit Claims(std::span<StreamState* const> streams) : streams_(streams.first(0)) {
    try {
      for (StreamState* stream : streams) {
        stream->claim();
        streams_ = streams.first(streams_.size() + 1);
      }
    } catch (const Error&) {
      release();
      fail("stream {} is listed twice, or is in use by another call", streams_.size());
    }
  }
  ~Claims() { release(); }
  Claims(const Claims&) = delete;
  Claims& operator=(const Claims&) = delete;

 private:
  void release() const { std::ranges::for_each(streams_, &StreamState::release); }
  std::span<StreamState* const> streams_;
};

bool overlap(const std::byte* a, Index a_bytes, const std::byte* b, Index b_bytes) {
  return std::less()(a, b + b_bytes) && std::less()(b, a + a_bytes);
}

}  // namespace

/// Holds the workspace for the length of a call.
class Scratch::Entry {
 public:
  Entry(Scratch& scratch, const Engine& engine) : is_in_use_(scratch.is_in_use_) {
    require(!scratch.engine_ || scratch.engine_.get() == &engine, "the workspace belongs to another program");
    require(!is_in_use_.exchange(true, std::memory_order_acquire), "the workspace is already in use by another call");
  }
  ~Entry() { is_in_use_.store(false, std::memory_order_release); }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

 private:
  std::atomic<bool>& is_in_use_;
};

Scratch& Scratch::of_this_thread() {
  thread_local Scratch scratch;
  return scratch;
}

Scratch::Scratch(std::shared_ptr<const Engine> engine, std::span<const TensorView> inputs, Index streams)
    : engine_(std::move(engine)) {
  Symbols symbols = engine_->signature().read_inputs(inputs);
  std::vector<Type> states;
  for (std::size_t i = 0; i < engine_->signature().states.size(); ++i)
    states.push_back(engine_->initial_type(i, symbols));
  const Binding& binding = *bindings_.emplace_back(engine_->bind(inputs, states));
  for (Index group = 1; !binding.routine() && group <= std::min(streams, binding.largest_group); group *= 2)
    make_room(engine_->plan(binding, group));

  Index input_bytes = 0;
  for (const Binding::Array& input : binding.inputs) input_bytes += round_up(input.bytes * streams, kAlignment);
  copied_inputs_.resize(input_bytes);
  ordered_.reserve(inputs.size());
  per_stream_.reserve(inputs.size());
  inputs_.reserve(inputs.size());
  outputs_.reserve(binding.outputs.size());
  shape_.reserve(kMaxRank + 1);
  streams_.reserve(streams);
}

std::span<const TensorView> Scratch::in_order(const Engine& engine, const Inputs& inputs) {
  const std::vector<Port>& ports = engine.signature().inputs;
  const std::span<const NamedInput> named = inputs.named();
  if (named.empty() && inputs.ordered().size() == ports.size()) return inputs.ordered();
  if (!inputs.ordered().empty())
    fail("{} inputs were given, but the inputs are {}", inputs.ordered().size(), list_names(ports));

  ordered_.resize(ports.size());
  for (const NamedInput& input : named) ordered_[engine.signature().find_input(input.name)] = input.tensor;
  for (const Port& port : ports) {
    const auto count = std::ranges::count(named, port.name, &NamedInput::name);
    if (count != 1) fail("input '{}' ({}) is {}", port.name, to_string(port), count == 0 ? "missing" : "given twice");
  }
  return ordered_;
}

void Scratch::make_room(const Plan& plan) {
  arena_.grow_to(plan.scratch_bytes);
  if (std::ssize(regions_) < plan.regions.count()) regions_.resize(plan.regions.count());
}

void Scratch::place(const Binding& binding, std::span<const TensorView> inputs, std::optional<Index> streams,
                    OutputSink& sink) {
  const Index count = streams.value_or(1);
  outputs_.resize(binding.outputs.size());
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    const Binding::Array& output = binding.outputs[i];
    if (streams) {
      shape_.assign(1, count);
      shape_.insert(shape_.end(), output.shape.begin(), output.shape.end());
    }
    outputs_[i] = static_cast<std::byte*>(sink.place(i, output.dtype, streams ? shape_ : output.shape));
  }

  inputs_.resize(inputs.size());
  Index room = 0;
  bool overlaps = false;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs_[i] = static_cast<const std::byte*>(inputs[i].data);
    const Index bytes = binding.inputs[i].bytes * count;
    require(inputs_[i] != nullptr || bytes == 0, "input {} has no data", i);
    room += round_up(bytes, kAlignment);
    for (std::size_t k = 0; k < outputs_.size(); ++k)
      overlaps = overlaps || overlap(inputs_[i], bytes, outputs_[k], binding.outputs[k].bytes * count);
  }
  if (overlaps) [[unlikely]] {
    if (std::ssize(copied_inputs_) < room) copied_inputs_.resize(room);
    std::byte* copy = copied_inputs_.data();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Index bytes = binding.inputs[i].bytes * count;
      std::copy_n(std::exchange(inputs_[i], copy), bytes, copy);
      copy += round_up(bytes, kAlignment);
    }
  }
  sink.ready();
}

void Scratch::run_group(const Binding& binding, const Plan& plan, std::span<StreamState* const> group, Index first) {
  make_room(plan);
  const Regions& regions = plan.regions;
  regions_[Regions::scratch] = arena_.data();
  for (int i = 0; i < regions.inputs; ++i)  // Plans never write to inputs.
    regions_[Regions::input(i)] = const_cast<std::byte*>(inputs_[i]) + first * binding.inputs[i].bytes;
  for (int i = 0; i < regions.outputs; ++i)
    regions_[regions.output(i)] = outputs_[i] + first * binding.outputs[i].bytes;
  for (int i = 0; i < std::ssize(group); ++i) regions_[regions.state(i)] = group[i]->block().data();
  plan.run(regions_);
}

void Scratch::run_one(const Engine& engine, const Binding& binding, StreamState* stream,
                      std::span<const TensorView> inputs, OutputSink& sink) {
  if (binding.routine()) [[unlikely]] {
    OpenCall call(engine, arena_);
    sink.ready();
    call.run(binding, stream, inputs);
    return call.finish(sink, false);
  }
  place(binding, inputs, {}, sink);
  run_group(binding, binding.plan(), {&stream, stream ? 1U : 0U}, 0);
  if (stream != nullptr) stream->commit();
}

void Scratch::run(const Engine& engine, StreamState* stream, const Inputs& inputs, OutputSink& sink) {
  const Entry entry(*this, engine);
  const std::span<const TensorView> tensors = in_order(engine, inputs);
  if (stream != nullptr) {
    const Claim claim(*stream);
    return run_one(engine, stream->prepare(tensors, bindings_), stream, tensors, sink);
  }
  if (!engine.signature().states.empty())
    fail("the program has states ({}), so it runs through a stream", list_names(engine.signature().states));
  const bool is_bound = !bindings_.empty() && bindings_.front()->accepts(tensors);
  const std::shared_ptr<const Binding> binding = is_bound ? bindings_.front() : engine.bind(tensors, {});
  run_one(engine, *binding, nullptr, tensors, sink);
}

std::span<const TensorView> Scratch::share_of(std::span<const TensorView> inputs, Index stream) {
  per_stream_.resize(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    per_stream_[i] = {inputs[i].dtype, inputs[i].shape.subspan(1), nullptr};
    per_stream_[i].data = static_cast<const std::byte*>(inputs[i].data) + stream * per_stream_[i].bytes();
  }
  return per_stream_;
}

void Scratch::run_groups(const Engine& engine, std::span<StreamState* const> streams) {
  for (Index first = 0; first < std::ssize(streams);) {
    const Binding& binding = streams[first]->binding();
    Index alike = 1;
    while (alike < binding.largest_group && first + alike < std::ssize(streams) &&
           &streams[first + alike]->binding() == &binding)
      ++alike;
    const auto size = static_cast<Index>(std::bit_floor<std::uint64_t>(alike));
    run_group(binding, engine.plan(binding, size), streams.subspan(first, size), first);
    first += size;
  }
}

void Scratch::run_streams(const Engine& engine, std::span<Stream* const> handles, const Inputs& inputs,
                          OutputSink& sink) {
  const Entry entry(*this, engine);
  streams_.clear();
  for (const Stream* handle : handles) {
    require(handle != nullptr, "stream {} is null", streams_.size());
    streams_.push_back(&handle->held());
  }
  const std::span<StreamState* const> streams(streams_);
  const std::span<const TensorView> tensors = in_order(engine, inputs);
  const Index count = std::ssize(streams);
  require(count > 0, "there are no streams to run");
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    require(!tensors[i].shape.empty() && tensors[i].shape.front() == count,
            "input '{}' is {}, but its first axis must count the {} streams", engine.signature().inputs[i].name,
            tensors[i], count);
  }

  const Claims claims(streams);
  const auto same_array = [](const Binding::Array& a, const Binding::Array& b) {
    return a.dtype == b.dtype && a.shape == b.shape;
  };
  bool may_fail = false;
  for (Index s = 0; s < count; ++s) {
    require(&streams[s]->engine() == &engine, "stream {} belongs to another program", s);
    const Binding& binding = streams[s]->prepare(share_of(tensors, s), bindings_);
    require(std::ranges::equal(binding.outputs, streams[0]->binding().outputs, same_array) &&
                !binding.routine() == !streams[0]->binding().routine(),
            "streams 0 and {} would give outputs of different shapes", s);
    may_fail = may_fail || (!binding.routine() && binding.plan().may_fail && count > 1);
  }
  if (streams[0]->binding().routine()) {
    OpenCall call(engine, arena_);
    sink.ready();
    for (Index s = 0; s < count; ++s) call.run(streams[s]->binding(), streams[s], share_of(tensors, s));
    return call.finish(sink, true);
  }
  place(streams[0]->binding(), tensors, count, sink);

  // A group that fails must not leave the ones before it a step ahead.
  std::vector<std::vector<std::byte>> saved;
  for (Index s = 0; may_fail && s < count; ++s)
    saved.emplace_back(streams[s]->block().data(), streams[s]->block().data() + streams[s]->block().size());
  try {
    run_groups(engine, streams);
  } catch (...) {
    for (std::size_t s = 0; s < saved.size(); ++s) std::ranges::copy(saved[s], streams[s]->block().data());
    throw;
  }
  for (StreamState* stream : streams) stream->commit();
}

}  // namespace legato::detail
