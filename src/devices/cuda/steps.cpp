#include "devices/cuda/steps.hpp"

#include "devices/cuda/staging.hpp"
#include "graph/ops/failures.hpp"
#include "plan/memory.hpp"

namespace legato::cuda {
namespace {

Index bytes_of(DType dtype, std::span<const Index> shape) {
  return static_cast<Index>(TensorView(dtype, shape, nullptr).bytes());
}

}  // namespace

/// The arena and the pinned memory both start with the call's header and regions. Scratch follows in the first, and the
/// operands of a step on the host in the second.
class Steps::Run {
 public:
  Run(const Steps& plan, Desk& desk)
      : plan_(plan),
        desk_(desk),
        queue_(*desk.queue),
        prepared_(plan.prepared_.at(desk.number)),
        call_bytes_(Index{sizeof(CallHeader)} + plan.regions.count() * Index{sizeof(std::byte*)}),
        start_(round_up(call_bytes_, kGpuAlignment)) {}

  void run(std::span<std::byte* const> bases, int streams) {
    if (prepared_.moves != desk_.moves) prepare();
    else if (!prepared_.graph) record();

    const Regions& regions = plan_.regions;
    std::vector<Staging::Array> arrays;
    for (int i = 0; i < regions.inputs; ++i)
      arrays.push_back({bases[Regions::input(i)], streams * plan_.input_bytes[i], false});
    for (int i = 0; const Type& output : plan_.outputs)
      arrays.push_back({bases[regions.output(i++)], streams * bytes_of(output.dtype, output.extents()), true});
    header() = {.streams = streams};
    auto** places = reinterpret_cast<std::byte**>(&header() + 1);
    if (plan_.state->bytes > 0) std::ranges::copy(bases.subspan(regions.state(0), streams), places + regions.state(0));
    prepared_.host_failure.reset();

    const Staging staging(plan_.context_, desk_, arrays, places + Regions::input(0));
    if (prepared_.graph) prepared_.graph();
    else enqueue_steps();
    staging.download();
    throw_any_failure();
  }

 private:
  CallHeader& header() const { return *reinterpret_cast<CallHeader*>(desk_.pinned.bytes.get()); }
  CallHeader* remote_header() const { return reinterpret_cast<CallHeader*>(desk_.arena.bytes.get()); }
  std::byte* scratch() const { return desk_.arena.bytes.get() + start_; }

  /// Places the operands of a step on the host in the pinned memory, and returns where they end.
  Index lay_out(std::size_t step) {
    const auto& params = plan_.list.params_of<ReferenceParams>(step);
    auto& offsets = prepared_.host_steps[step].offsets;
    Index end = start_;
    for (const auto operands : {params.inputs, params.outputs})
      for (const ReferenceParams::Operand& operand : plan_.list[operands])
        offsets[&operand] = std::exchange(end, end + round_up(size_of(operand), kAlignment));
    return end;
  }
  Index size_of(const ReferenceParams::Operand& operand) const {
    return bytes_of(operand.dtype, plan_.list[operand.shape]);
  }

  void prepare() {
    const StepList& list = plan_.list;
    prepared_ = {};
    Index pinned_bytes = start_;
    for (std::size_t step = 0; step < list.steps.size(); ++step)
      if (list.steps[step].kernel == ReferenceParams::id) pinned_bytes = std::max(pinned_bytes, lay_out(step));
    const Index arena_bytes = start_ + plan_.arena_bytes;
    if (arena_bytes > desk_.arena.size || pinned_bytes > desk_.pinned.size) ++desk_.moves;
    plan_.context_.grow(desk_.arena, arena_bytes, false);
    plan_.context_.grow(desk_.pinned, pinned_bytes, true);

    for (std::size_t step = 0; step < list.steps.size(); ++step) {
      const std::uint8_t id = list.steps[step].kernel;
      if (id == ReferenceParams::id) prepared_.host_steps.at(step).call = host_call(step);
      else if (KernelId{id} == Gemm::id) prepare_library_call<Gemm>(step);
      else if (KernelId{id} == Convolution::id) prepare_library_call<Convolution>(step);
    }
    prepared_.moves = desk_.moves;
  }

  /// Another thread that waits for the whole GPU spoils a recording. The next run then tries again.
  void record() {
    try {
      prepared_.graph = queue_.record([&] { enqueue_steps(); });
    } catch (const Error&) {
      if (plan_.context_.settings.libraries == Settings::insist) throw;
    }
  }

  template <class Call>
  void prepare_library_call(std::size_t step) {
    const Call& call = plan_.list.params_of<Call>(step);
    Queue::Enqueue& enqueue = prepared_.library_calls[step] =
        within([&] { return plan_.nodes[step]; }, [&] { return queue_.prepare(call, scratch()); });
    require(enqueue || plan_.context_.settings.libraries != Settings::insist, "{}: the library has no algorithm for it",
            plan_.nodes[step]);
    if (!enqueue)
      enqueue = [&queue = queue_, &own = call.fallback, memory = memory_for(step)] {
        queue.launch(own.id, &own, memory);
      };
  }

  std::function<void()> host_call(std::size_t step) const {
    const auto& params = plan_.list.params_of<ReferenceParams>(step);
    return [&plan = plan_, &params, step, &failure = prepared_.host_failure, &call = header(),
            &offsets = prepared_.host_steps.at(step).offsets] {
      const auto place = [&](const auto& operand) {
        return reinterpret_cast<std::byte*>(&call) + offsets.at(&operand);
      };
      try {
        if (!failure) within([&] { return plan.nodes[step]; }, [&] { plan.list.evaluate(params, place); });
      } catch (...) {
        failure = {step, std::current_exception()};
        call.has_host_failed = 1;
      }
    };
  }

  Memory memory_for(std::size_t step) const {
    return {scratch(), remote_header(), plan_.regions.state(0), static_cast<int>(step)};
  }

  void enqueue_steps() const {
    queue_.copy(remote_header(), &header(), call_bytes_);
    for (std::size_t step = 0; const auto& [kernel, params] : plan_.list.steps) {
      if (kernel == ReferenceParams::id) enqueue_on_host(step);
      else if (prepared_.library_calls.contains(step)) prepared_.library_calls.at(step)();
      else queue_.launch(KernelId{kernel}, plan_.list.tables.data() + params, memory_for(step));
      ++step;
    }
    if (plan_.may_fail) queue_.copy(&header().failure, &remote_header()->failure, sizeof(Failure));
  }

  void enqueue_on_host(std::size_t step) const {
    const auto& params = plan_.list.params_of<ReferenceParams>(step);
    const HostStep& own = prepared_.host_steps.at(step);
    const auto pinned = [&](const auto& operand) { return desk_.pinned.bytes.get() + own.offsets.at(&operand); };
    for (const auto& input : plan_.list[params.inputs])
      queue_.copy(pinned(input), resolve(input.address, scratch()), size_of(input));
    queue_.call_host(own.call);
    for (const auto& output : plan_.list[params.outputs])
      queue_.copy(resolve(output.address, scratch()), pinned(output), size_of(output));
    queue_.copy(&remote_header()->has_host_failed, &header().has_host_failed, sizeof(int));
  }

  /// Steps after the first that failed have run on nonsense.
  void throw_any_failure() const {
    const Failure& failure = header().failure;
    const int step = failure.step;
    if (const auto& on_host = prepared_.host_failure; on_host && (step < 0 || std::cmp_less(on_host->first, step)))
      std::rethrow_exception(on_host->second);
    if (step < 0) return;
    within([&] { return plan_.nodes.at(step); },
           [&] {
             if (failure.kind == Failure::index) fail_on_index(failure.value, failure.limit);
             if (failure.kind == Failure::length) fail_on_sequence_length(failure.value, failure.limit);
             fail("an integer is divided by zero");
           });
  }

  const Steps& plan_;
  Desk& desk_;
  Queue& queue_;
  Prepared& prepared_;
  Index call_bytes_, start_;
};

void Steps::run(std::span<std::byte* const> bases, Conditions conditions) const {
  context_.at_desk([&](Desk& desk) {
    try {
      Run(*this, desk).run(bases, regions.streams - conditions.idle_streams);
    } catch (...) {
      desk.queue->finish();  // Nothing may still be using the caller's memory.
      throw;
    }
  });
}

}  // namespace legato::cuda
