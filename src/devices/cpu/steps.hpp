// A finished CPU plan, and the encoder that writes it.
#pragma once

#include <cstring>

#include "devices/cpu/schedule.hpp"
#include "graph/op.hpp"

namespace legato::cpu {

/// Runs an operator that has no kernel, on dense operands.
struct ReferenceParams {
  static constexpr KernelId id = KernelId::reference;
  struct Operand {
    Address address;
    DType dtype;
    Table<Index> shape;
  };
  std::size_t op;
  Table<Operand> inputs, outputs;
};

/// A flat list of kernel calls over one arena.
class Steps final : public Plan {
 public:
  explicit Steps(const Kernels& kernels) : kernels_(kernels) {}

  /// Places the schedule's scratch buffers and writes down its tasks.
  void encode(Schedule schedule);
  void run(std::span<std::byte* const> bases, Conditions conditions) const override;
  std::vector<std::string> real_time_obstacles() const override;

 private:
  friend class Encoder;
  struct Step {
    KernelId kernel;
    std::uint32_t params;
  };
  /// What only threads and profiles need to know about a step.
  struct Note {
    std::string_view node;
    Index multiply_adds, bytes;
    Index most_parts;
  };
  class TeamRun;

  void run_step(std::size_t step, const Memory& memory) const;
  void evaluate(const ReferenceParams& p, const Memory& memory) const;
  void run_in_team(const Memory& memory, int threads) const;
  /// A thread's view of the run, given `own_bytes_` of memory for itself.
  Memory with_own(std::byte* const* bases, std::byte* own) const;

  const Kernels& kernels_;
  std::vector<Step> steps_;
  std::vector<Note> notes_;
  std::vector<std::vector<Range>> stages_;  // The steps of each strand.
  // The arena ends in the caller's own memory: strands' buffers, the table of regions that adds those, and a temporary.
  Index shared_bytes_ = 0, strand_bytes_ = 0, temporary_offset_ = 0, own_bytes_ = 0;
  std::vector<std::byte> tables_;
  std::vector<Op> operators_;
  std::vector<Tensor> constants_;
  Table<Fetch> fetches_;
};

class Encoder {
 public:
  Encoder(Steps& steps, const Schedule& schedule) : steps_(steps), schedule_(schedule) {}

  /// The fetches that the current step may make.
  std::pair<std::uint32_t, std::uint32_t> fetches_due;

  const Buffer& buffer(const View& view) const { return schedule_.buffer(view); }
  DType dtype(const View& view) const { return buffer(view).dtype; }
  Index element_size(const View& view) const { return static_cast<Index>(size_of(dtype(view))); }
  Address address(const View& view) const {
    const Address base = schedule_.buffer(view).address;
    return {base.region, base.offset + view.offset * element_size(view)};
  }
  void need_temporary(Index floats) {
    steps_.own_bytes_ = std::max(steps_.own_bytes_, steps_.temporary_offset_ + floats * Index{sizeof(float)} + kSlack);
  }
  std::size_t keep(const Op& op) {
    steps_.operators_.push_back(op);
    return steps_.operators_.size() - 1;
  }

  template <class T>
  Table<T> table(const std::vector<T>& values) {
    return {append(values.data(), values.size() * sizeof(T)), static_cast<std::uint32_t>(values.size())};
  }
  template <class Params>
  void step(const Params& params) {
    static_assert(std::is_trivially_copyable_v<Params>);
    steps_.steps_.push_back({Params::id, append(&params, sizeof params)});
  }

 private:
  std::uint32_t append(const void* bytes, std::size_t size);

  Steps& steps_;
  const Schedule& schedule_;
};

void encode_copy(const Task& task, Encoder& encoder);
void encode_chain(const Task& task, Encoder& encoder);
/// How a chain reads elements that it takes as f32 though they are not.
std::optional<PointwiseParams::Access> converting_access(DType dtype);

inline Address address_of(const float* constant) { return {Regions::constants, reinterpret_cast<Index>(constant)}; }

/// Appends an inner loop, or merges it into the last one where every operand allows.
template <class AnyLoop>
void nest(std::vector<AnyLoop>& loops, AnyLoop inner) {
  if (inner.count == 1) return;
  const auto continues = [&](Index outer, Index stride) { return outer == stride * inner.count; };
  if (!loops.empty() && std::ranges::equal(loops.back().stride, inner.stride, continues)) {
    inner.count *= loops.back().count;
    loops.pop_back();
  }
  loops.push_back(std::move(inner));
}

/// The fewest loops that walk views of equal extents together, in the given order of axes.
template <class... Views>
auto loops_over(const Axes& order, const View& first, const Views&... others) {
  std::vector<Loop<1 + sizeof...(others)>> loops;
  for (const int axis : order) nest(loops, {first.extents[axis], {first.strides[axis], others.strides[axis]...}});
  return loops;
}

/// Removes the innermost loop, which is one of a single pass if there is none.
template <class AnyLoop>
AnyLoop take_innermost(std::vector<AnyLoop>& loops, AnyLoop absent = {}) {
  if (loops.empty()) return absent;
  AnyLoop inner = std::move(loops.back());
  loops.pop_back();
  return inner;
}

}  // namespace legato::cpu
