// A finished CPU plan, and the encoder that writes it.
#pragma once

#include "devices/cpu/kernels/params.hpp"
#include "plan/encoder.hpp"

namespace legato::cpu {

/// A flat list of kernel calls over one arena.
class Steps final : public Plan {
 public:
  explicit Steps(const Kernels& kernels) : kernels_(kernels) {}

  /// Places the schedule's scratch buffers and writes down its tasks.
  void encode(Schedule schedule);
  void run(std::span<std::byte* const> bases, Conditions conditions) const override;
  std::vector<std::string> real_time_obstacles() const override;

 private:
  /// What only threads and profiles need to know about a step.
  struct Note {
    std::string_view node;
    Index multiply_adds, bytes;
    Index most_parts;
  };
  class TeamRun;

  void run_step(std::size_t step, const Memory& memory) const;
  void run_in_team(const Memory& memory, int threads) const;
  /// A thread's view of the run, given `own_bytes_` of memory for itself.
  Memory with_own(std::byte* const* bases, std::byte* own) const;

  const Kernels& kernels_;
  StepList list_;
  std::vector<Note> notes_;
  std::vector<std::vector<Range>> stages_;  // The steps of each strand.
  // The arena ends in the caller's own memory: strands' buffers, the table of regions that adds those, and a temporary.
  Index shared_bytes_ = 0, strand_bytes_ = 0, temporary_offset_ = 0, own_bytes_ = 0;
  std::vector<Tensor> constants_;
  Table<Fetch> fetches_;
};

void encode_copy(const Task& task, Encoder& encoder);
void encode_chain(const Task& task, Encoder& encoder);
/// How a chain reads elements that it takes as f32 though they are not.
std::optional<PointwiseParams::Access> converting_access(DType dtype);

inline Address address_of(const float* constant) { return {Regions::constants, reinterpret_cast<Index>(constant)}; }

}  // namespace legato::cpu
