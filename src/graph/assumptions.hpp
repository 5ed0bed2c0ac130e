#pragma once

#include <functional>
#include <map>

#include "graph/graph.hpp"

namespace legato {

/// What a graph takes for granted about the call. Where its structure depends on shapes or small
/// inputs, as at an `If`, the importer asks here, and the graph then holds only for calls that
/// would give the same answers.
class Assumptions {
 public:
  struct Guard {
    Dim expression;
    Index value;
  };
  /// Conditions are worded so that 1 is the usual answer.
  using Answer = std::function<Index(const Dim& expression, bool is_condition)>;

  /// Symbols from `first_late` on are for what only a run can tell.
  Assumptions(Answer answer, int first_late) : answer_(std::move(answer)), first_late_(first_late), next_(first_late) {}

  /// Questions about this length, the highest of the symbols, get the answer for any long sequence and leave no guard.
  void take_as_endless(const Dim& time, bool was_exported_at_one_length) {
    time_symbol_ = time.last_symbol();
    has_baked_time_ = was_exported_at_one_length;
  }
  /// Whether a size runs along time, for which the file's own shapes hold a number.
  bool is_baked(const Dim& size) const { return has_baked_time_ && is_timed(size); }

  bool holds(const Dim& condition) { return ask(condition, true) != 0; }
  Index fix(const Dim& size) { return ask(size, false); }
  /// The elements of a value that follows from constants, shapes and small inputs.
  Tensor fix(Value& value);

  bool is_late(const Dim& size) const { return size.last_symbol() >= first_late_; }
  Dim late_length() { return Dim::axis(next_++, ""); }
  Dim late_integer() { return Dim::scalar(next_++, ""); }

  /// Takes iterations from what all of a model's loops together may write out, if that many are left.
  bool may_unroll(Index iterations) { return (unrolling_left_ -= iterations) >= 0; }

  /// Where this is set, a state that starts as a constant is entered here, and the stream then starts it so.
  std::map<int, Tensor>* initial_states = nullptr;

  const std::vector<Guard>& guards() const { return guards_; }

 private:
  bool is_timed(const Dim& size) const { return time_symbol_ == size.last_symbol(); }
  Index ask(const Dim& expression, bool is_condition);
  Tensor read(const op::Input& input);

  Answer answer_;
  int first_late_, next_;
  Index unrolling_left_ = 2048;
  std::vector<Guard> guards_;
  std::optional<int> time_symbol_;
  bool has_baked_time_ = false;
};

/// The most elements of an input that a graph or a plan can be specialised on.
constexpr Index kMaxSmallInput = 32;

/// The elements of a small input as symbols' values: integers as they are, reals as their bits.
Extents symbol_values(const TensorView& input);

}  // namespace legato
