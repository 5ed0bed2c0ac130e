// What a `Program` holds.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/chunk_plan.hpp"
#include "runtime/recent.hpp"
#include "runtime/routine.hpp"

namespace legato {

/// A route, lowered.
struct Variant {
  Variant(Route route, const Signature& signature, Device& device);

  std::vector<Assumptions::Guard> guards;
  // One of the two.
  std::optional<Lowered> lowered;
  std::unique_ptr<Routine> routine;
  std::unique_ptr<Stages> stages;  ///< Once a call has brought many chunks.
};

/// What a call's plan depends on, besides the states' shapes.
struct Call {
  std::span<const TensorView> inputs;
  std::span<const Index> timing{};  ///< The timeline's symbols, or else those that say which states are fresh.
  std::optional<Index> end{};       ///< The sequence's length, if this is its finish.
};

/// One kind of call: certain shapes, and values of the small inputs that matter.
class Binding {
 public:
  /// Streams run in groups of a power of two, up to this.
  static constexpr Index kMaxGroup = 32768;

  struct Array {
    DType dtype;
    Extents shape;
    Index bytes;
    std::vector<std::byte> contents;  ///< Of a small input that the plan depends on.
  };

  static std::vector<Type> types_of(std::span<const Array> arrays);
  std::vector<Array> inputs, outputs;  ///< For one stream.
  std::shared_ptr<const StateLayout> state;
  Index largest_group = 1;

  bool accepts(const Call& call) const;
  bool depends_on_values() const {
    return std::ranges::any_of(inputs, [](const Array& input) { return !input.contents.empty(); });
  }
  /// Where tensor data decides shapes or the path, there is this instead of plans and known outputs.
  const Routine* routine() const { return variant_->routine.get(); }
  /// The plan for one stream.
  const Plan& plan() const { return *plans_.front(); }

  const Symbols& symbols() const { return symbols_; }

 private:
  friend class detail::Engine;
  explicit Binding(Symbols symbols) : symbols_(std::move(symbols)) {}

  Symbols symbols_;
  Extents timing_;
  std::optional<Index> end_;
  std::shared_ptr<Variant> variant_;
  mutable std::unique_ptr<ChunkPlan> chunk_plan_;
  // By the logarithm of the group's size. Each is written once, before its flag.
  mutable std::array<std::unique_ptr<Plan>, std::bit_width(std::uint64_t{kMaxGroup})> plans_;
  mutable std::array<std::atomic<bool>, std::bit_width(std::uint64_t{kMaxGroup})> is_bound_{};
};

class detail::Engine {
 public:
  /// With a `full` one, this is the engine for its smaller batches.
  Engine(std::shared_ptr<Blueprint> blueprint, Settings settings, std::shared_ptr<Device> device,
         const Engine* full = nullptr);

  const Blueprint& blueprint() const { return *blueprint_; }
  const Outline& outline() const { return outline_; }
  const Settings& settings() const { return settings_; }
  /// The kind of call that it was ready for from the start, if any.
  const Binding* opening() const { return opening_.get(); }

  /// This one, unless the inputs are a smaller batch than it was compiled for.
  const Engine& for_batch(std::span<const TensorView> inputs) const {
    return batch_ > 1 && !inputs[0].shape.empty() && inputs[0].shape[0] < batch_ && inputs[0].shape[0] > 0
               ? smaller_batches(inputs[0])
               : *this;
  }

  const Signature& signature() const { return signature_; }
  const Device& device() const { return *device_; }
  const DeviceMemory* memory() const { return memory_; }

  /// The most that one call may use.
  int threads() const { return settings_.threads; }
  /// Null, unless the program has a time axis.
  const Timeline* timeline() const { return outline_.timeline ? &*outline_.timeline : nullptr; }

  /// States are numbered with the signature's first, and then what a time axis keeps.
  std::size_t state_count() const { return outline_.sizings.size(); }
  /// Zeros in this layout are a new stream's states.
  std::shared_ptr<const StateLayout> initial_layout() const;
  /// Lets the streams that are made from now on take their first step with this binding as they are.
  void expect(const Binding& binding) const;
  /// What a state starts as, if that is a constant other than zeros.
  const Tensor* initial_value(std::size_t state) const {
    const auto found = outline_.initial_states.find(static_cast<int>(state));
    return found == outline_.initial_states.end() ? nullptr : &found->second;
  }
  bool asks_if_fresh() const { return outline_.asks_if_fresh; }
  /// The shape of a state that no input has sized yet.
  const Extents& unset_shape(std::size_t state) const { return unset_layout_->slots[state].shape; }
  /// Whether an axis of a state changes from step to step, and whether any is not fixed.
  bool grows(std::size_t state, int axis) const { return contains(outline_.sizings[state].growing, axis); }
  bool grows(std::size_t state) const { return !outline_.sizings[state].growing.empty(); }
  bool is_open(std::size_t state) const { return grows(state) || !outline_.sizings[state].initial.is_static(); }
  /// Whether an axis of a state is one that the first input sets.
  bool follows_inputs(std::size_t state, int axis) const {
    return !outline_.sizings[state].initial.shape[axis].is_constant();
  }

  /// Inputs without data. The shapes that are fixed may be left out, and are then added.
  std::vector<TensorView> inputs_of(Shapes& shapes, std::string_view user) const;
  /// Checks a call, and finds or makes its binding. Inputs may lack data, unless their values matter.
  std::shared_ptr<const Binding> bind(const Call& call, Types states) const;
  const Plan& plan(const Binding& binding, Index streams) const;
  /// For a binding with a plan under which the states keep their shapes.
  const ChunkPlan& chunk_plan(const Binding& binding) const;

  /// For a binding with a plan.
  PlanInfo describe(const Binding& binding) const;

 private:
  void bind_only_call();
  void add_plan(Binding& binding, Types states) const;
  std::shared_ptr<Variant> lower(Route route, std::size_t outputs) const;
  std::shared_ptr<Variant> variant_for(Symbols& symbols) const;
  std::shared_ptr<const Binding> new_binding(const Call& call, Types states, Symbols symbols) const;
  const Engine& smaller_batches(const TensorView& first) const;

  // In engine_time.cpp.
  void bind_usual_step();
  std::shared_ptr<Variant> timed_variant(const Call& call, Types states, Symbols& symbols) const;

  std::shared_ptr<const Blueprint> blueprint_;
  const Outline& outline_;
  Signature signature_;
  Settings settings_;
  std::shared_ptr<Device> device_;
  const DeviceMemory* memory_;
  Index batch_;
  std::shared_ptr<const StateLayout> unset_layout_;
  std::shared_ptr<Variant> step_;  // Of a program with a time axis.
  std::shared_ptr<const Binding> opening_;

  mutable std::mutex own_mutex_, smaller_mutex_;
  std::mutex& mutex_;  // Of whichever engine opened the device.
  mutable std::unique_ptr<const Engine> smaller_;
  mutable std::shared_ptr<Variant> finish_;
  mutable Recent<std::shared_ptr<Variant>> variants_{16};
  mutable Recent<std::shared_ptr<const Binding>> bindings_;
  mutable std::shared_ptr<const StateLayout> initial_layout_;
};

/// The shape of a port that has no open axis.
std::optional<Extents> fixed_shape(const Port& port);
void require_next_state(const Port& state, const Extents& shape);

}  // namespace legato
