#pragma once

#include "graph/source.hpp"

namespace legato {

/// A graph and the conditions under which it is the model.
struct Trace {
  Graph graph;
  std::vector<Assumptions::Guard> guards;
  std::vector<Assumptions::Guard> endless_guards{};
  std::size_t name_guards = 0;             ///< The first guards only say that axes of one name are equal.
  std::map<int, Tensor> initial_states{};  ///< Those that are constants, and not zeros.
};

/// What a program takes, keeps and gives, once the options have had their say. Every open axis
/// and every element of a small input has a symbol: first the inputs', then the states', then time.
class Signature {
 public:
  Signature(std::shared_ptr<const detail::Source> source, const Options& options);

  std::vector<Port> inputs, outputs, states;
  std::vector<Port> final_outputs;  ///< Of `Stream::finish`.
  /// Whether streams start their states as `Trace::initial_states` says. If not, graphs ask whether a state is fresh.
  bool preloads_states = true;
  /// Whether graphs must serve a sequence of any length. If not, they ask about it like about any other.
  bool is_time_endless = true;

  const detail::Source& source() const { return *source_; }
  /// Tells apart programs whose streams could not carry on from each other's states.
  std::uint64_t fingerprint() const;
  /// The length of the whole sequence, if the program has a time axis.
  const std::optional<Dim>& time() const { return time_; }
  Dim stream_count() const { return Dim::axis(stream_symbol(), "streams"); }
  int stream_symbol() const { return symbol_count_; }
  /// It is 1 until a step has written the state.
  int fresh_symbol(std::size_t state) const { return first_fresh_symbol_ + static_cast<int>(state); }
  bool is_state_symbol(int symbol) const { return symbol >= first_state_symbol_ && symbol < end_of_state_symbols_; }
  bool is_late_symbol(int symbol) const { return symbol > stream_symbol(); }

  /// The position of an input that a call takes.
  std::size_t find_input(std::string_view name) const;

  /// Builds the graph, asking wherever its structure depends on the symbols.
  Trace trace(const Assumptions::Answer& answer) const;
  /// Some graph that the model can be, found by trying answers. Empty if it takes a call to tell.
  std::optional<Trace> probe() const { return probe_after({}); }
  /// Likewise, but with the opposite answer to one of a trace's guards. Empty if there is none.
  std::optional<Trace> probe_otherwise(const Trace& trace, std::size_t guard) const;

  Type state_type(std::size_t state) const { return {states[state].dtype, state_symbols_[state].shape}; }
  /// An input's axis that has the same name as a state's.
  std::optional<Dim> namesake(std::size_t state, int axis) const;

  /// Checks a call's inputs, and takes their sizes and scalar values.
  Symbols read_inputs(std::span<const TensorView> tensors) const;
  /// The length along time of inputs that have not been checked yet.
  Index frames_in(std::span<const TensorView> tensors) const;
  void read_states(Types types, Symbols& symbols) const;
  /// Whether any of an input's elements were read from the symbols.
  bool depends_on_values(std::size_t input, const Symbols& symbols) const;
  /// Whether its elements have symbols.
  bool is_small(std::size_t input) const { return input_symbols_[input].first_value.has_value(); }

 private:
  struct PortSymbols {
    Shape shape;
    std::optional<int> first_value;
  };
  PortSymbols new_symbols(const Port& port, bool is_state);
  std::optional<Trace> probe_after(std::vector<bool> answers) const;

  Port held(const Port& port) const;
  void require_valid_names(const Options& options) const;

  std::shared_ptr<const detail::Source> source_;
  std::vector<Port> model_inputs_, model_outputs_;  // With its states.
  std::map<std::string, Tensor> constants_;
  std::vector<StatePair> pairs_;
  std::map<std::string, Format> formats_;
  std::vector<PortSymbols> input_symbols_, state_symbols_;
  int symbol_count_ = 0;
  int first_fresh_symbol_ = 0, first_state_symbol_ = 0, end_of_state_symbols_ = 0;
  std::optional<Dim> time_;
  Index exported_length_ = 0;  // Along time, if the file fixes it.
};

/// The position of the port with this name. `kind` is "input", "output" or "state".
std::size_t find_port(std::span<const Port> ports, std::string_view name, std::string_view kind);

/// The ports' names in quotes, or "none".
std::string list_names(std::span<const Port> ports);

/// Whether a shape has a port's rank and its fixed sizes.
bool fits(const Port& port, std::span<const Index> shape);
bool may_fit(const Port& port, const Shape& shape);

}  // namespace legato
