// One step of many streams.
#include "runtime/open_call.hpp"
#include "runtime/scratch.hpp"
#include "runtime/threads.hpp"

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

bool give_alike(const Binding& a, const Binding& b) {
  const auto same_array = [](const Binding::Array& x, const Binding::Array& y) {
    return x.dtype == y.dtype && x.shape == y.shape;
  };
  return &a == &b || (std::ranges::equal(a.outputs, b.outputs, same_array) && !a.routine() == !b.routine());
}

}  // namespace

void Scratch::form_groups(const Engine& engine, Index largest) {
  groups_.clear();
  for (Index first = 0; first < std::ssize(streams_);) {
    const Binding& binding = streams_[first]->binding();
    Index alike = 1;
    while (alike < std::min(largest, binding.largest_group) && first + alike < std::ssize(streams_) &&
           &streams_[first + alike]->binding() == &binding)
      ++alike;
    auto size = static_cast<Index>(std::bit_floor<std::uint64_t>(alike));
    // Idle streams cost less than a further run, unless there are very many and no run needs undoing.
    constexpr Index kMostIdle = 1024;
    if (binding.plan().wanted_group > 0 && size < alike && (2 * size - alike <= kMostIdle || binding.plan().may_fail))
      size *= 2;
    groups_.push_back({&engine.plan(binding, size), first, std::min(size, alike)});
    first += groups_.back().count;
  }
}

/// The room that a group's outputs take before each stream's part goes to its own place.
Index Scratch::bytes_to_part(const Binding& binding, Index streams) {
  Index bytes = 0;
  for (const Binding::Array& output : binding.outputs) bytes += round_up(output.bytes * streams, kAlignment);
  return bytes;
}

void Scratch::run_group(const Group& group, Lane& lane, int threads) const {
  const Regions& regions = group.plan->regions;
  const Binding& binding = streams_[group.first]->binding();
  const Engine& engine = streams_[group.first]->engine();
  const bool are_apart = engine.timeline() != nullptr;
  std::byte* spare = lane.make_room(*group.plan, are_apart ? bytes_to_part(binding, regions.streams) : 0);
  for (int i = 0; i < regions.inputs; ++i)
    lane.regions[Regions::input(i)] = inputs_[i] + group.first * binding.inputs[i].bytes;
  for (int i = 0; i < regions.outputs; ++i) {
    const Index bytes = binding.outputs[i].bytes;
    lane.regions[regions.output(i)] = are_apart
                                          ? std::exchange(spare, spare + round_up(bytes * regions.streams, kAlignment))
                                          : outputs_[i].data() + group.first * bytes;
  }
  for (int s = 0; s < group.count; ++s) lane.regions[regions.state(s)] = streams_[group.first + s]->block().for_plan();
  group.plan->run(lane.regions, {threads, groups_.size() > 1, static_cast<int>(regions.streams - group.count)});

  for (int s = 0; are_apart && s < group.count; ++s) {
    for (int i = 0; i < regions.outputs; ++i) {
      const std::span<std::byte> own = outputs_[(group.first + s) * regions.outputs + i];
      copy_bytes(engine.memory(), own.data(), lane.regions[regions.output(i)] + s * own.size(), std::ssize(own));
    }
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
  const std::span<const TensorView> tensors = in_order(engine, inputs);
  const Index count = std::ssize(streams_);
  require(count > 0, "there are no streams to run");
  require_stacked(engine, tensors, count, "streams");

  const Claims claims(streams_);
  bool may_fail = false;
  bool is_call_shared = false;
  for (Index s = 0; s < count; ++s) {
    require(&streams_[s]->engine() == &engine, "stream {} belongs to another program", s);
    // With thousands of streams on a GPU, checking each one's call would take longer than the step.
    if (s > 0 && is_call_shared && streams_[s]->is_prepared_like(*streams_[s - 1])) continue;
    const Binding& binding = prepare(*streams_[s], share_of(tensors, s));
    is_call_shared = !engine.timeline() && !engine.asks_if_fresh() && !binding.depends_on_values();
    require(engine.timeline() || give_alike(binding, streams_[0]->binding()),
            "streams 0 and {} would give outputs of different shapes", s);
    may_fail = may_fail || (!binding.routine() && binding.plan().may_fail && count > 1);
  }
  if (streams_[0]->binding().routine()) {
    OpenCall call(engine, lane_.arena, most_threads(engine));
    sink.ready();
    for (Index s = 0; s < count; ++s) call.run(streams_[s]->binding(), streams_[s], share_of(tensors, s));
    return call.finish(sink, true);
  }
  if (!engine.timeline()) place_outputs(streams_[0]->binding(), count, sink);
  for (Index s = 0; engine.timeline() && s < count; ++s) place_outputs(streams_[s]->binding(), {}, sink);
  place_inputs(engine, tensors, sink);

  // Streams that are too few to go round share each step's work instead.
  const int useful = threads_for(streams_[0]->binding().plan().work * count, most_threads(engine));
  const int threads = useful <= count ? useful : 1;
  form_groups(engine, count / threads);
  // A group that fails must not leave the others a step ahead.
  std::vector<StreamState::Backup> backups;
  for (Index s = 0; may_fail && groups_.size() > 1 && s < count; ++s) backups.push_back(streams_[s]->back_up());
  try {
    if (threads == 1) {
      for (const Group& group : groups_) run_group(group, lane_, useful);
    } else {
      in_parallel(std::ssize(groups_), threads, [&](Index i) { run_group(groups_[i], of_this_thread().lane_, 1); });
    }
  } catch (...) {
    for (std::size_t s = 0; s < backups.size(); ++s) streams_[s]->roll_back(std::move(backups[s]));
    throw;
  }
  const Index frames = engine.signature().frames_in(per_stream_);
  for (StreamState* stream : streams_) stream->commit(frames);
}

}  // namespace legato::detail
