#pragma once

#include "plan/state_layout.hpp"

namespace legato {

/// The numbering of the blocks of memory that a run works on. A plan knows only offsets into
/// them, so one plan serves any buffers, streams and threads.
struct Regions {
  int inputs = 0, outputs = 0, streams = 1;

  static constexpr int constants = 0;  ///< Its base is zero, as constants never move.
  static constexpr int scratch = 1;
  static int input(int i) { return 2 + i; }
  int output(int i) const { return input(inputs + i); }
  int state(int stream) const { return output(outputs + stream); }
  int count() const { return state(streams); }
};

struct Conditions {
  int threads = 1;               ///< The most that a run may use; 0 leaves it open.
  bool are_states_cold = false;  ///< Many others have been through the cache since their last step.
  int idle_streams = 0;          ///< The last ones of the group, which have no memory. See `Plan::wanted_group`.
  bool may_cancel = false;       ///< A long run then checks for a `Cancellation`, until it first changes a state.
};

/// Everything about one call that its shapes decide. Inputs and outputs are dense, and hold the
/// streams' values one after another.
class Plan {
 public:
  virtual ~Plan() = default;
  /// Leaves the states as they were if it throws.
  virtual void run(std::span<std::byte* const> regions, Conditions conditions) const = 0;

  Regions regions;
  std::vector<Type> outputs;  ///< For one stream.
  /// One object, unless a state changes shape. Even then both give an element the same place.
  std::shared_ptr<const StateLayout> state, next_state;
  Index scratch_bytes = 0;  ///< On the host.
  Index work = 0;           ///< Roughly, in multiply-adds.
  Index weight_bytes = 0;
  /// If not 0, the device wants groups of up to this power of two, and takes them with idle streams.
  Index wanted_group = 0;
  /// Whether some values of the inputs, such as an index out of range, can make it throw.
  bool may_fail = true;
  /// What allocates during a run.
  virtual std::vector<std::string> real_time_obstacles() const { return {"the device"}; }

  void set_states(std::span<const Type> now, std::span<const Type> next,
                  std::span<const StateLayout::Choice> choices = {}) {
    state = std::make_shared<const StateLayout>(now, next, choices);
    next_state = std::ranges::equal(now, next) ? state : std::make_shared<const StateLayout>(next, now, choices);
  }
};

}  // namespace legato
