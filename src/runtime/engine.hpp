// What a `Program` holds.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/recent.hpp"
#include "runtime/routine.hpp"
#include "runtime/state_sizing.hpp"

namespace legato {

/// The model lowered for the calls that pass some guards.
struct Variant {
  std::vector<Assumptions::Guard> guards;
  // One of the two.
  std::unique_ptr<Executable> executable;
  std::unique_ptr<Routine> routine;
};

/// One kind of call: certain shapes, and values of the small inputs that matter.
class Binding {
 public:
  /// Streams run in groups of a power of two, up to this.
  static constexpr Index kMaxGroup = 32;

  struct Array {
    DType dtype;
    Extents shape;
    Index bytes;
    std::vector<std::byte> contents;  ///< Of a small input that the plan depends on.
  };
  std::vector<Array> inputs, outputs;  ///< For one stream.
  std::shared_ptr<const StateLayout> state;
  Index largest_group = 1;

  bool accepts(std::span<const TensorView> tensors) const;
  /// Where tensor data decides shapes or the path, there is this instead of plans and known outputs.
  const Routine* routine() const { return variant_->routine.get(); }
  /// The plan for one stream.
  const Plan& plan() const { return *plans_.front(); }

 private:
  friend class detail::Engine;
  explicit Binding(Symbols symbols) : symbols_(std::move(symbols)) {}

  Symbols symbols_;
  std::shared_ptr<Variant> variant_;
  // By the logarithm of the group's size. Each is written once, before its flag.
  mutable std::array<std::unique_ptr<Plan>, std::bit_width(std::uint64_t{kMaxGroup})> plans_;
  mutable std::array<std::atomic<bool>, std::bit_width(std::uint64_t{kMaxGroup})> is_bound_{};
};

class detail::Engine {
 public:
  Engine(const Model& model, const Options& options);

  const Signature& signature() const { return signature_; }
  std::string device() const { return device_->description(); }

  /// Zeros in this layout are a new stream's states.
  std::shared_ptr<const StateLayout> initial_layout() const;
  /// The type that a state starts with, given the symbols of a call's inputs, or unset ones.
  Type initial_type(std::size_t state, Symbols& symbols) const;
  /// Whether an axis of a state changes from step to step, and whether any is not fixed.
  bool grows(std::size_t state, int axis) const { return contains(sizings_[state].growing, axis); }
  bool is_open(std::size_t state) const {
    return !sizings_[state].growing.empty() || !sizings_[state].initial.is_static();
  }
  /// Whether an axis of a state is one that the first input sets.
  bool follows_inputs(std::size_t state, int axis) const { return !sizings_[state].initial.shape[axis].is_constant(); }

  /// Checks a call, and finds or makes its binding. Inputs may lack data, unless their values matter.
  std::shared_ptr<const Binding> bind(std::span<const TensorView> inputs, Types states) const;
  const Plan& plan(const Binding& binding, Index streams) const;

 private:
  void learn_outputs(const Trace& trace);
  void bind_only_call();
  void add_plan(Binding& binding, Types states) const;
  std::shared_ptr<Variant> lower(Trace trace) const;
  Trace trace_for(Symbols& symbols) const;
  std::shared_ptr<Variant> variant_for(Symbols& symbols) const;
  std::shared_ptr<const Binding> new_binding(std::span<const TensorView> inputs, Types states, Symbols symbols) const;
  Regions regions_for(Index streams) const;

  Signature signature_;
  std::unique_ptr<Device> device_;
  std::vector<StateSizing> sizings_;

  mutable std::mutex mutex_;
  mutable Recent<std::shared_ptr<Variant>, 16> variants_;
  mutable Recent<std::shared_ptr<const Binding>, 32> bindings_;
  mutable std::shared_ptr<const StateLayout> initial_layout_;
};

/// The shape of a port that has no open axis.
std::optional<Extents> fixed_shape(const Port& port);
void require_next_state(const Port& state, const Extents& shape);

}  // namespace legato
