// Which frames of each value a call computes, when a whole-sequence model runs a chunk at a time.
#pragma once

#include <variant>

#include "graph/assumptions.hpp"
#include "graph/pace.hpp"

namespace legato {

/// The sizes and offsets in a streamed graph are symbols. This gives their values for a call from
/// its position in the sequence, and calls that get the same values share a plan.
class Timeline {
 public:
  /// Says how many frames the values on it have.
  struct Clock {
    Pace pace;            ///< Of the frames that no later input can change.
    Index starts_at = 0;  ///< The position before which there are none, whatever the pace.
    Dim total;            ///< Once the sequence has ended.

    Index ready(Index position) const {
      return position == 0 || position < starts_at ? 0 : std::max<Index>(pace(position), 0);
    }
    bool operator==(const Clock&) const = default;
    auto fields() { return std::tie(pace, starts_at, total); }
  };

  /// Frame i on one clock needs `span` frames from i * stride + offset on another. Those are among
  /// the last `history` frames of earlier calls, followed by the new ones.
  struct Reader {
    int from = 0, to = 0;
    Index stride = 1, offset = 0, span = 1;
    bool pads_with_zeros = false;  ///< A history starts as zeros, which can then serve as padding.
    Index history = 0;

    auto fields() { return std::tie(from, to, stride, offset, span, pads_with_zeros, history); }
  };
  /// The part of those frames that a call reads, and how many that it wants before them do not exist.
  struct Stretch {
    Dim start, length, missing;
  };

  /// The clock of the inputs is number 0. The timeline's own symbols start at `first_symbol`.
  Timeline(const Dim& length, int first_symbol);

  const Clock& clock(int number) const { return clocks_[number]; }
  int add(const Clock& clock);
  /// The frames that a call adds on a clock.
  const Dim& count(int clock) const { return counts_[clock]; }
  /// 1 until a clock has had frames, and then 0.
  Dim is_first(int clock);
  Index history_for(const Reader& reader) const;
  Stretch add(const Reader& reader);
  /// A node needs two clocks to have the same total.
  void meet(int first, int second, const std::string& node) { meetings_.push_back({first, second, node}); }
  /// A node has no result unless a clock has frames.
  void need_frames(int clock) { needed_.push_back(clock); }
  /// The graph is right only for sequences that pass this guard, as all long ones do.
  void assume(const Assumptions::Guard& guard) { guards_.push_back(guard); }
  bool is_usual(Symbols& symbols) const;

  /// The values of the symbols, for a call that takes the input from `position` on by `frames`.
  void time_step(Index position, Index frames, Extents& values) const;
  /// Likewise for the call that ends the sequence. `symbols` has its length.
  void time_finish(Index position, Symbols& symbols, Extents& values) const;
  void set_symbols(std::span<const Index> values, Symbols& symbols) const;

  /// From this position on, calls that are a period apart get the same values.
  Index settled() const { return settled_; }
  Index period() const { return period_; }
  bool has_one_clock() const { return clocks_.size() == 1; }

  // For compiled files. One that was read only gives values.
  Timeline() = default;
  auto fields() { return std::tie(clocks_, entries_, meetings_, needed_, guards_, first_symbol_, settled_, period_); }
  void after_reading();

 private:
  struct Count {
    int clock = 0;
    auto fields() { return std::tie(clock); }
  };
  struct IsFirst {
    int clock = 0;
    auto fields() { return std::tie(clock); }
  };
  struct Meeting {
    int first = 0, second = 0;
    std::string node;
    auto fields() { return std::tie(first, second, node); }
  };

  Dim new_symbol() { return Dim::axis(first_symbol_ + symbol_count_++, ""); }
  void settle(int clock, Index count);
  template <class After>
  void time(Index position, const After& after, Extents& values) const;

  std::vector<Clock> clocks_;
  std::vector<Dim> counts_;
  std::vector<std::variant<Count, IsFirst, Reader>> entries_;  // In the order of their symbols.
  std::vector<Meeting> meetings_;
  std::vector<int> needed_;
  std::vector<Assumptions::Guard> guards_;
  int first_symbol_ = 0, symbol_count_ = 0;
  Index settled_ = 1, period_ = 1;
};

}  // namespace legato
