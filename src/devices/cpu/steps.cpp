#include "devices/cpu/steps.hpp"

#include <xmmintrin.h>

#include "devices/cpu/fetch_plan.hpp"
#include "plan/memory.hpp"
namespace legato::cpu {
namespace {

/// Denormals cost some processors a hundred cycles each, and decaying states are full of them.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(kFlushAndRoundToNearest); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kDenormalsAreZero = 0x40;
  static constexpr unsigned kFlushAndRoundToNearest = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kDenormalsAreZero;
  unsigned saved_;
};

/// Gives the scratch buffers their offsets, and returns the arena's size.
Index place_buffers(Schedule& schedule) {
  std::vector<Lifetime> lifetimes;
  std::vector<int> lifetime_of(schedule.buffers.size(), -1);
  for (int step = 0; step < std::ssize(schedule.tasks); ++step) {
    for (const auto* views : {&schedule.tasks[step].writes, &schedule.tasks[step].reads}) {
      for (const View& view : *views) {
        const Buffer& buffer = schedule.buffer(view);
        if (!buffer.is_scratch()) continue;
        int& number = lifetime_of[view.buffer];
        if (number < 0) {
          number = static_cast<int>(lifetimes.size());
          lifetimes.push_back({buffer.size * static_cast<Index>(size_of(buffer.dtype)), step});
        }
        lifetimes[number].last = step;
      }
    }
  }
  const ArenaPlan arena = plan_arena(lifetimes);
  for (std::size_t i = 0; i < lifetime_of.size(); ++i)
    if (lifetime_of[i] >= 0) schedule.buffers[i].address.offset = arena.offsets[lifetime_of[i]];
  return arena.bytes + kSlack;
}

}  // namespace

void index_out_of_range(Index index, Index length) { fail("index {} is outside an axis of length {}", index, length); }

void length_out_of_range(Index length, Index steps) {
  fail("a sequence of {} steps is given the length {}", steps, length);
}

std::uint32_t Encoder::append(const void* bytes, std::size_t size) {
  std::vector<std::byte>& tables = steps_.tables_;
  const auto offset = static_cast<std::size_t>(round_up(std::ssize(tables), alignof(Index)));
  require(offset + size <= UINT32_MAX, "the plan is larger than 4 GiB");
  tables.resize(offset + size);
  std::copy_n(static_cast<const std::byte*>(bytes), size, tables.data() + offset);
  return static_cast<std::uint32_t>(offset);
}

void encode_copy(const Task& task, Encoder& encoder) {
  const View& from = task.reads[0];
  const View& to = task.writes[0];
  auto loops = loops_over(to.order(), from, to);
  Loop<2> columns = take_innermost(loops, {1, {1, 1}});
  // A transposing copy wants the source's contiguous axis as its rows, or as its columns if it only interleaves a few.
  const auto contiguous = std::ranges::find_if(loops, [](const Loop<2>& loop) { return loop.stride[0] == 1; });
  if (columns.stride[0] > 1 && contiguous != loops.end()) {
    if (columns.count == 3) std::swap(columns, *contiguous);
    std::rotate(contiguous, contiguous + 1, loops.end());
  }
  // Each block costs a call, so a tiny one takes the longest loop for its rows, unless it may overlap its source.
  constexpr Index kTinyBlock = 32;
  if (!loops.empty() && columns.stride[0] == 1 && loops.back().count * columns.count < kTinyBlock &&
      from.buffer != to.buffer)
    std::iter_swap(std::ranges::max_element(loops, {}, &Loop<2>::count), loops.end() - 1);
  const Loop<2> rows = take_innermost(loops);
  CopyParams copy{
      encoder.address(from), encoder.address(to), encoder.element_size(to), encoder.table(loops), rows, columns};
  const int side = encoder.buffer(to).is_ring() ? 1 : 0;
  const View& turning = side == 0 ? from : to;
  const Buffer& ring = encoder.buffer(turning);
  if (!ring.is_ring()) return encoder.step(copy);

  (side == 0 ? copy.from : copy.to) = ring.address;
  loops.insert(loops.end(), {rows, columns});
  const auto along = std::ranges::max_element(
      loops, {}, [&](const Loop<2>& loop) { return loop.count > 1 ? loop.stride.at(side) : 0; });
  const bool may_wrap = turning.range().first / ring.frame != turning.range().second / ring.frame;
  encoder.step(RingCopyParams{copy, side, ring.turn, turning.offset, ring.size,
                              may_wrap ? static_cast<int>(along - loops.begin()) : -1});
}

void Steps::encode(Schedule schedule) {
  scratch_bytes = place_buffers(schedule);
  may_fail = std::ranges::any_of(schedule.tasks, &Task::may_fail);
  Encoder encoder(*this, schedule);
  const FetchPlan fetches(schedule);
  fetches_ = encoder.table(fetches.all());
  for (std::size_t number = 0; const Task& task : schedule.tasks) {
    encoder.fetches_due = fetches.due_during(number++);
    if (task.kind == Task::copy) encode_copy(task, encoder);
    else if (task.kind == Task::chain) encode_chain(task, encoder);
    else task.encode(task, encoder);
    names_.resize(steps_.size(), task.name);

    constexpr Index kWorkPerElement = 8;
    work += task.work + task.writes[0].size() * kWorkPerElement;
  }
  constants_ = std::move(schedule.constants);
}

std::vector<std::string> Steps::real_time_obstacles() const {
  std::vector<std::string> found;
  for (std::size_t i = 0; i < steps_.size(); ++i)
    if (steps_[i].kernel == KernelId::reference) found.push_back(fmt::format("{}, which has no kernel", names_[i]));
  return found;
}

void Steps::evaluate(const ReferenceParams& p, const Memory& memory) const {
  std::vector<Tensor> inputs;
  for (const ReferenceParams::Operand& input : memory[p.inputs]) {
    const auto shape = memory[input.shape];
    const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(), memory.at<std::byte>(input.address));
    inputs.emplace_back(input.dtype, Extents(shape.begin(), shape.end()), borrowed);
  }
  const std::vector<Tensor> results = legato::evaluate(operators_[p.op], inputs);
  for (std::size_t i = 0; i < results.size(); ++i)
    std::copy_n(results[i].data(), results[i].bytes(), memory.at<std::byte>(memory[p.outputs][i].address));
}

void Steps::run(std::span<std::byte* const> bases, bool are_states_cold) const {
  const FlushDenormals flush;
  FetchCursor cursor{fetches_};
  const Memory memory{bases.data(), tables_.data(), are_states_cold ? &cursor : nullptr};
  std::size_t i = 0;
  within([&] { return names_[i]; },
         [&] {
           for (; i < steps_.size(); ++i) {
             const std::byte* params = memory.tables + steps_[i].params;
             if (steps_[i].kernel == KernelId::reference)
               evaluate(*reinterpret_cast<const ReferenceParams*>(params), memory);
             else kernels_.run[static_cast<std::size_t>(steps_[i].kernel)](params, memory);
           }
         });
}

}  // namespace legato::cpu
