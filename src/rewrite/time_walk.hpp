// One pass over a whole-sequence graph, which writes the graph for a step or for the finish.
#pragma once

#include <list>
#include <map>

#include "graph/builder.hpp"
#include "graph/timeline.hpp"

namespace legato {

class TimeWalk {
 public:
  /// What a value of the whole graph becomes.
  struct Track {
    enum Kind : std::uint8_t {
      fixed,    ///< It has nothing to do with time.
      flat,     ///< It is the same at all times, and kept as one frame.
      running,  ///< It is the call's new frames.
      ending,   ///< Only the finish knows it.
    };
    Kind kind = fixed;
    Value* value = nullptr;
    int axis = 0;
    int clock = 0;
    Dim outer = 1;                 ///< A reshape may join other axes to time from outside, such as a batch.
    const Node* origin = nullptr;  ///< Where an ending value began.
  };

  /// What all passes over one graph share.
  struct Survey {
    Dim length;
    int first_free_symbol;
    std::vector<op::Input> inputs;
    /// The past frames that each value's readers need. The first pass finds them.
    std::map<const Value*, Index> histories{};
    std::list<std::pair<Dim, Pace>> paces{};
  };

  TimeWalk(const Graph& whole, Survey& survey, bool finishes);

  Graph graph;
  Timeline timeline;
  std::vector<Type> kept;
  std::vector<Track> outputs;

 private:
  struct Frames {
    Value* value;
    Dim missing;  ///< Before them, at the sequence's start.
  };

  // Each operator's own logic. Those that return false leave the node to `walk_frames`.
  bool walk(op::Input source);
  bool walk(const op::Iota& iota);
  bool walk(const op::Broadcast& broadcast);
  bool walk(const op::Reshape& reshape);
  bool walk(const op::Slice& slice);
  bool walk(const op::Frames& frames);
  bool walk(const op::Pad& pad);
  bool walk(const op::Concat& concat);
  bool walk(const op::Conv& conv) { return slide(conv, true); }
  bool walk(const op::Pool& pool) { return slide(pool, pool.kind == op::Pool::sum); }
  bool walk(const op::CumSum& sum);
  bool walk(op::Recurrent layer);
  template <class Other>
  bool walk(const Other&) {
    return false;
  }
  bool slide(const op::Windowed& windowed, bool pads_with_zeros);
  void walk_node();
  void walk_timeless();
  void walk_frames();
  void keep_inputs();
  void keep_results();

  // Sizes.
  const Pace& pace_of(const Dim& size);
  bool involves_time(const Dim& size) const { return size.last_symbol() == survey_.length.last_symbol(); }
  std::optional<int> time_axis(const Shape& shape);
  Index settled(const Dim& size, std::string_view what);
  int new_clock(const Pace& pace, Index starts_at, const Dim& total);
  /// The clock of an operator that slides a window over another's frames.
  int clock_after(Timeline::Reader reader, const Dim& total, Index starts_at = 0);

  // Values.
  Track& track(const Value* value) { return tracks_[value->id]; }
  Track& input(std::size_t i) { return track(node_->inputs[i]); }
  static bool has_time(const Track& track) { return track.kind == Track::flat || track.kind == Track::running; }
  Track& running(const Value* value);
  /// Whether an input's time is along `axis`, which the operator then works along.
  bool works_along(int axis, std::size_t i = 0);
  void require_before_the_end(const Track& own) const;
  Value* fixed(std::size_t i);
  bool define(Value* value, int axis, int clock, const Dim& outer = 1);
  bool define_ending(Value* value, std::size_t output = 0);

  // States.
  Value* new_state(const Type& type);
  void keep(const Value* state, Value* next);
  /// A new state, and the value that is `initial` until the clock has had frames and that state afterwards.
  std::pair<Value*, Value*> carried(Value* initial, int clock);
  Value* with_history(const Value* value, Index history);
  Frames read(const Value* value, Timeline::Reader reader);
  /// At the finish, `count` frames from `start`, all of them among the last `history`.
  Value* read_last(const Value* value, Index history, const Dim& start, const Dim& count, Index step);

  const Graph& whole_;
  Survey& survey_;
  bool finishes_;
  Builder b{graph};
  std::vector<Track> tracks_;
  std::map<const Value*, Value*> with_histories_;
  const Node* node_ = nullptr;
};

}  // namespace legato
