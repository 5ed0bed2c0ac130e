// Writes a schedule's tasks down as plain data.
#pragma once

#include <cstring>

#include "graph/op.hpp"
#include "plan/schedule.hpp"

namespace legato {

/// Runs an operator that has no kernel, on dense operands.
struct ReferenceParams {
  static constexpr std::uint8_t id = UINT8_MAX;
  struct Operand {
    Address address;
    DType dtype;
    Table<Index> shape;
  };
  std::size_t op;
  Table<Operand> inputs, outputs;
};

struct StepList {
  struct Step {
    std::uint8_t kernel = 0;  ///< The `id` of its parameters' type.
    std::uint32_t params = 0;

    auto fields() { return std::tie(kernel, params); }
  };
  std::vector<Step> steps;
  std::vector<std::byte> tables;
  std::vector<Op> operators;
  Index temporary_floats = 0;  ///< The most that a step needs for itself.

  template <class Params>
  const Params& params_of(std::size_t step) const {
    return *reinterpret_cast<const Params*>(tables.data() + steps[step].params);
  }
  template <class T>
  std::span<const T> operator[](Table<T> table) const {
    return {reinterpret_cast<const T*>(tables.data() + table.offset), table.size};
  }
  /// `place` says where the host finds an operand.
  void evaluate(const ReferenceParams& params,
                const std::function<std::byte*(const ReferenceParams::Operand&)>& place) const;
};

class Encoder {
 public:
  /// The schedule's buffers must have their places.
  Encoder(StepList& list, const Schedule& schedule) : list_(list), schedule_(schedule) {}

  /// The fetches that the current step may make, on a device that fetches states ahead.
  std::pair<std::uint32_t, std::uint32_t> fetches_due;

  const Buffer& buffer(const View& view) const { return schedule_.buffer(view); }
  DType dtype(const View& view) const { return buffer(view).dtype; }
  Index element_size(const View& view) const { return static_cast<Index>(size_of(dtype(view))); }
  Address address(const View& view) const {
    const Address base = schedule_.buffer(view).address;
    return {base.region, base.offset + view.offset * element_size(view)};
  }
  void need_temporary(Index floats) { list_.temporary_floats = std::max(list_.temporary_floats, floats); }

  template <class T>
  Table<T> table(const std::vector<T>& values) {
    return {append(values.data(), values.size() * sizeof(T)), static_cast<std::uint32_t>(values.size())};
  }
  template <class Params>
  void step(const Params& params) {
    static_assert(std::is_trivially_copyable_v<Params>);
    list_.steps.push_back({static_cast<std::uint8_t>(Params::id), append(&params, sizeof params)});
  }
  void reference_step(const Op& op, const Task& task);

 private:
  std::uint32_t append(const void* bytes, std::size_t size);

  StepList& list_;
  const Schedule& schedule_;
};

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

/// A loop over as many operands as a chain has.
struct ChainLoop {
  Index count = 1;
  Extents stride;
};

/// Like `loops_over`, for any number of views.
inline std::vector<ChainLoop> chain_loops(const Axes& order, const std::vector<View>& views) {
  std::vector<ChainLoop> loops;
  for (const int axis : order) {
    ChainLoop loop{views[0].extents[axis]};
    for (const View& view : views) loop.stride.push_back(view.strides[axis]);
    nest(loops, std::move(loop));
  }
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

}  // namespace legato
