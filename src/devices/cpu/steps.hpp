// A finished CPU plan.
#pragma once

#include <legato/plan_info.hpp>

#include "devices/cpu/kernels/params.hpp"
#include "file/section.hpp"
#include "plan/encoder.hpp"

namespace legato::cpu {

/// A flat list of kernel calls over one arena.
class Steps final : public Plan {
 public:
  explicit Steps(const Kernels& kernels) : kernels_(kernels) {}

  /// Places the schedule's scratch buffers and writes down its tasks.
  void encode(Schedule& schedule);
  /// Adds to the description of that schedule.
  void describe(PlanInfo& info) const;

  // In saved_steps.cpp.
  /// Nothing, if a step has no kernel or is of fixed point. `blocks` are the packed weights.
  std::optional<file::Section> save(const std::map<const std::byte*, Tensor>& blocks, file::Heap& heap) const;
  /// For a plan that has its regions, outputs and states. Throws unless every step stays inside its memory.
  void restore(const file::Section& section, std::span<const Index> input_bytes);

  void run(std::span<std::byte* const> bases, Conditions conditions) const override;
  std::vector<std::string> real_time_obstacles() const override;

 private:
  /// What only threads and profiles need to know about a step.
  struct Note {
    std::string_view node;
    Index multiply_adds = 0, bytes = 0;
    Index most_parts = 1;

    auto fields() { return std::tie(node, multiply_adds, bytes, most_parts); }
  };
  struct Stage {
    Index start = 0;             ///< Of its strands' buffers in the arena.
    std::vector<Range> strands;  ///< Their steps.

    auto fields() { return std::tie(start, strands); }
  };
  struct Saved;
  class TeamRun;

  // Beyond the caller's regions are the strands' buffers, and the compiled file.
  int strand_region() const { return regions.count(); }
  int file_region() const { return regions.count() + 1; }
  void lay_out_arena();
  std::string_view kernel_of(std::size_t step) const;

  void run_step(std::size_t step, const Memory& memory) const;
  void run_in_team(const Memory& memory, int threads, bool may_cancel) const;
  /// A thread's view of the run, given `own_bytes_` of memory for itself and the base of the strands' region.
  Memory with_own(std::byte* const* bases, std::byte* own, std::byte* strands) const;

  const Kernels& kernels_;
  StepList list_;
  std::vector<Note> notes_;
  std::vector<Stage> stages_;
  // After the arena comes the caller's own memory: a table of regions, and a temporary.
  Index shared_bytes_ = 0, strand_bytes_ = 0, temporary_offset_ = 0, own_bytes_ = 0;
  std::vector<Tensor> constants_;
  Table<Fetch> fetches_;
  Index first_change_ = INT64_MAX;           // The first step that writes to a state.
  std::shared_ptr<const file::Image> file_;  // Holds the constants of a plan that was restored.
};

void encode_chain(const Task& task, Encoder& encoder);
/// How a chain reads elements that it takes as f32 though they are not.
std::optional<PointwiseParams::Access> converting_access(DType dtype);

}  // namespace legato::cpu
