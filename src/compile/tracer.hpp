#pragma once

#include "compile/settled_model.hpp"

namespace legato {

/// A graph and the conditions under which it is the model.
struct Trace {
  Graph graph;
  std::vector<Assumptions::Guard> guards;
  std::vector<Assumptions::Guard> endless_guards{};
  std::size_t name_guards = 0;             ///< The first guards only say that axes of one name are equal.
  std::map<int, Tensor> initial_states{};  ///< Those that are constants, and not zeros.
};

/// Builds a model's graphs.
class Tracer : public Signature {
 public:
  /// One set of answers to the model's questions, and what came of it.
  struct Attempt {
    std::vector<Assumptions::Guard> guards;
    std::optional<Trace> trace;
    std::optional<Error> error;  ///< With neither, it takes a call to go on.
  };

  Tracer(const Model& model, const Options& options) : Tracer(SettledModel(model.source(), options)) {
    unrolls_long_loops_ = options.precision == "fixed";
  }

  /// Whether streams start their states as `Trace::initial_states` says. If not, graphs ask whether a state is fresh.
  bool preloads_states = true;
  /// Whether graphs must serve a sequence of any length. If not, they ask about it like about any other.
  bool is_time_endless = true;

  /// Builds the graph, asking wherever its structure depends on the symbols.
  Trace trace(const Assumptions::Answer& answer) const;
  /// Some graph that the model can be, found by trying answers. Empty if it takes a call to tell.
  std::optional<Trace> probe() const { return probe_after({}); }
  /// Likewise, but with the opposite answer to one of a trace's guards. Empty if there is none.
  std::optional<Trace> probe_otherwise(const Trace& trace, std::size_t guard) const;
  /// Tries the answers that start with these, while `visit` returns true. Returns whether it got through all.
  bool explore(std::vector<bool> answers, int most_attempts, const std::function<bool(Attempt)>& visit) const;

 private:
  explicit Tracer(SettledModel model) : Signature(model.ports), model_(std::move(model)) {}

  void equate_namesakes(std::vector<Shape>& shapes, Assumptions& assumptions) const;
  std::optional<Trace> probe_after(std::vector<bool> answers) const;

  SettledModel model_;
  bool unrolls_long_loops_ = false;
};

}  // namespace legato
