#include "devices/cpu/steps.hpp"

#include <legato/legato.hpp>

#include "devices/cpu/denormals.hpp"
#include "devices/cpu/fetch_plan.hpp"
#include "graph/ops/failures.hpp"
#include "plan/memory.hpp"
#include "plan/placement.hpp"
#include "runtime/profile.hpp"
#include "runtime/threads.hpp"

namespace legato::cpu {
namespace {

bool can_be_shared(const Task& task, std::uint8_t id) {
  const auto kernel = static_cast<KernelId>(id);
  if (kernel == KernelId::copy) return task.reads[0].buffer != task.writes[0].buffer;
  return kernel != KernelId::ring_copy && kernel != KernelId::turn && id != ReferenceParams::id;
}

Index bytes_moved(const Task& task, const Encoder& encoder) {
  Index bytes = task.weight_bytes;
  for (const auto* views : {&task.reads, &task.writes})
    for (const View& view : *views)
      bytes += (task.may_fail ? std::min(view.footprint(), task.writes[0].size()) : view.footprint()) *
               encoder.element_size(view);
  return bytes;
}

void encode_turn(const Task& task, Encoder& encoder) {
  const Buffer& ring = encoder.buffer(task.writes[0]);
  encoder.step(TurnParams{ring.turn, task.writes[0].offset, ring.size});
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

}  // namespace

// The kernels are compiled once for each instruction set, so their messages are made here.
void index_out_of_range(Index index, Index length) { fail_on_index(index, length); }
void length_out_of_range(Index length, Index steps) { fail_on_sequence_length(length, steps); }
void lacks_dots() { fail("this processor lacks the instructions that the plan was made for"); }

void Steps::encode(Schedule& schedule) {
  Placement placement = place_buffers(schedule, strand_region());
  shared_bytes_ = placement.bytes;
  strand_bytes_ = placement.strand_bytes;
  may_fail = std::ranges::any_of(schedule.tasks, &Task::may_fail);
  Encoder encoder(list_, schedule);
  const FetchPlan fetches(schedule);
  fetches_ = encoder.table(fetches.all());
  Strand strand;
  for (std::size_t number = 0; const Task& task : schedule.tasks) {
    if (task.strand && task.strand.stage != strand.stage)
      stages_.push_back({placement.stage_starts[task.strand.stage]});
    if (task.strand && task.strand != strand) stages_.back().strands.push_back({std::ssize(list_.steps), 0});
    strand = task.strand;

    if (std::ranges::any_of(task.writes, [&](const View& view) { return schedule.buffer(view).state >= 0; }))
      first_change_ = std::min(first_change_, std::ssize(list_.steps));
    encoder.fetches_due = fetches.due_during(number++);
    if (task.kind == Task::copy) encode_copy(task, encoder);
    else if (task.kind == Task::chain) encode_chain(task, encoder);
    else if (task.kind == Task::turn) encode_turn(task, encoder);
    else task.encode(task, encoder);
    if (strand) stages_.back().strands.back().end = std::ssize(list_.steps);

    // A byte takes about as long as a multiply-add, and handing out a part as long as half of this.
    constexpr Index kWorkPerPart = 50'000;
    const Index bytes = bytes_moved(task, encoder);
    const bool is_shared = !list_.steps.empty() && can_be_shared(task, list_.steps.back().kernel);
    notes_.resize(list_.steps.size(),
                  {task.name, task.work, bytes, is_shared ? (task.work + bytes) / kWorkPerPart : 1});
    work += task.work + bytes;
  }
  lay_out_arena();
  constants_ = schedule.constants;
}

void Steps::lay_out_arena() {
  temporary_offset_ = round_up((file_region() + 1) * Index{sizeof(std::byte*)}, kAlignment);
  own_bytes_ = temporary_offset_ + round_up(list_.temporary_floats * Index{sizeof(float)}, kAlignment) + kSlack;
  scratch_bytes = shared_bytes_ + own_bytes_;
}

std::string_view Steps::kernel_of(std::size_t step) const {
  static constexpr std::array<std::string_view, static_cast<std::size_t>(KernelId::normalize) + 1> kKernelNames{
      "copy",   "ring copy",       "turn",     "gather",      "pointwise",    "product",   "crossed product", "",
      "pack",   "integer product", "",         "winograd in", "winograd out", "depthwise", "recurrent",       "fourier",
      "reduce", "softmax",         "normalize"};
  const std::uint8_t kernel = list_.steps[step].kernel;
  if (kernel == static_cast<std::uint8_t>(KernelId::dots)) {
    const Arithmetic arithmetic = list_.params_of<DotsParams>(step).arithmetic;
    return arithmetic == Arithmetic::int16  ? "int16 product"
           : arithmetic == Arithmetic::int8 ? "int8 product"
                                            : "bf16 product";
  }
  if (kernel == static_cast<std::uint8_t>(KernelId::fixed)) {
    constexpr std::array kKinds{"to fixed",      "fixed pointwise", "fixed pointwise", "fixed product",
                                "fixed product", "fixed table",     "fixed extreme",   "fixed extreme"};
    return kKinds.at(list_.params_of<FixedParams>(step).kind);
  }
  return kernel == ReferenceParams::id ? "reference" : kKernelNames.at(kernel);
}

void Steps::describe(PlanInfo& info) const {
  for (std::size_t step = 0; step < info.steps.size(); ++step) info.steps[step].kernel = kernel_of(step);
  info.state_bytes = state->bytes;
  info.scratch_bytes = scratch_bytes;
  info.temporary_bytes = list_.temporary_floats * Index{sizeof(float)};
}

std::vector<std::string> Steps::real_time_obstacles() const {
  std::vector<std::string> found;
  for (std::size_t i = 0; i < list_.steps.size(); ++i)
    if (list_.steps[i].kernel == ReferenceParams::id)
      found.push_back(fmt::format("{}, which has no kernel", notes_[i].node));
  return found;
}

void Steps::run_step(std::size_t step, const Memory& memory) const {
  const auto [kernel, offset] = list_.steps[step];
  within([&] { return notes_[step].node; },
         [&] {
           if (kernel != ReferenceParams::id) return kernels_.run[kernel](memory.tables + offset, memory);
           list_.evaluate(list_.params_of<ReferenceParams>(step),
                          [&memory](const auto& operand) { return memory.at<std::byte>(operand.address); });
         });
}

Memory Steps::with_own(std::byte* const* bases, std::byte* own, std::byte* strands) const {
  Memory memory{
      .regions = bases, .tables = list_.tables.data(), .temporary = reinterpret_cast<float*>(own + temporary_offset_)};
  if (strand_bytes_ == 0 && !file_) return memory;
  auto* table = reinterpret_cast<std::byte**>(own);
  std::copy_n(bases, regions.count(), table);
  table[strand_region()] = strands;
  table[file_region()] = file_ ? file_->bytes.get() : nullptr;
  memory.regions = table;
  return memory;
}

void Steps::run(std::span<std::byte* const> bases, Conditions conditions) const {
  const FlushDenormals flush;
  FetchCursor cursor{fetches_};
  Memory memory = with_own(bases.data(), bases[Regions::scratch] + shared_bytes_, bases[Regions::scratch]);
  if (conditions.are_states_cold) memory.fetches = &cursor;
  const int threads = conditions.threads == 1 ? 1 : threads_for(work, conditions.threads);
  constexpr Index kLongWork = 1'000'000'000;
  const bool may_cancel = conditions.may_cancel && work > kLongWork && Cancellation::is_watching();
  if (threads > 1 || may_cancel || profile::is_on.load(std::memory_order_relaxed))
    return run_in_team(memory, threads, may_cancel);
  for (std::size_t step = 0; step < list_.steps.size(); ++step) run_step(step, memory);
}

}  // namespace legato::cpu
