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
    Index value = 0;
    auto fields() { return std::tie(expression, value); }
  };
  /// Conditions are worded so that 1 is the usual answer.
  using Answer = std::function<Index(const Dim& expression, bool is_condition)>;

  /// Symbols from `first_late` on are for what only a run can tell.
  Assumptions(Answer answer, int first_late) : answer_(std::move(answer)), first_late_(first_late), next_(first_late) {}

  /// Questions about this length, the highest of the symbols, get the answer for any long sequence, and a guard apart.
  void take_as_endless(const Dim& time) { endless_symbol_ = time.last_symbol(); }
  /// The file's own shapes hold this number for that length.
  void take_as_baked(const Dim& time, Index length) { baked_ = {time, length}; }
  bool is_baked(const Dim& size) const { return baked_ && baked_->expression.last_symbol() == size.last_symbol(); }
  /// A size at the length that the file was exported at, unless something else is open in it.
  std::optional<Index> as_exported(const Dim& size) const;

  bool holds(const Dim& condition) { return ask(condition, true) != 0; }
  Index fix(const Dim& size) { return ask(size, false); }
  /// The elements of a value that follows from constants, shapes and small inputs.
  Tensor fix(Value& value);

  bool is_late(const Dim& size) const { return size.last_symbol() >= first_late_; }
  Dim late_length() { return Dim::axis(next_++, ""); }
  Dim late_integer() { return Dim::scalar(next_++, ""); }

  /// Takes iterations from what all of a model's loops together may write out. After one refusal, none are left.
  bool may_unroll(Index iterations) { return (unrolling_left_ -= iterations) >= 0; }

  /// The most iterations of one loop that are written out.
  Index longest_unrolled = 32;

  /// Where this is set, a state that starts as a constant is entered here, and the stream then starts it so.
  std::map<int, Tensor>* initial_states = nullptr;

  const std::vector<Guard>& guards() const { return guards_; }
  const std::vector<Guard>& endless_guards() const { return endless_guards_; }

 private:
  Index ask(const Dim& expression, bool is_condition);
  Tensor read(const op::Input& input);

  Answer answer_;
  int first_late_, next_;
  Index unrolling_left_ = 2048;
  std::vector<Guard> guards_, endless_guards_;
  std::optional<int> endless_symbol_;
  std::optional<Guard> baked_;
};

inline bool passes(std::span<const Assumptions::Guard> guards, Symbols& symbols) {
  return std::ranges::all_of(guards,
                             [&](const auto& guard) { return guard.expression.evaluate(symbols) == guard.value; });
}

/// The most elements of an input that a graph or a plan can be specialised on.
constexpr Index kMaxSmallInput = 32;

/// The elements of a small input as symbols' values: integers as they are, reals as their bits.
Extents symbol_values(const TensorView& input);

}  // namespace legato
