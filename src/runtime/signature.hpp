#pragma once

#include <legato/legato.hpp>

#include "graph/assumptions.hpp"

namespace legato {

/// What a program takes, keeps and gives, once the options have had their say.
struct Ports {
  std::vector<Port> inputs, outputs, states;
  std::vector<Port> final_outputs;  ///< Of `Stream::finish`.
  std::map<std::string, std::optional<Tensor>>
      constants;  ///< The inputs that were fixed, with the values of small ones.
  /// Tells apart programs whose streams could not carry on from each other's states.
  std::uint64_t fingerprint = 0;

  auto fields() { return std::tie(inputs, outputs, states, final_outputs, constants, fingerprint); }
};

/// Gives every open axis and every element of a small input a symbol. First come the inputs', then one for each state
/// that says whether it is fresh, then the states' axes, time and the number of streams.
/// The graphs in compiled files rest on that numbering.
class Signature : public Ports {
 public:
  explicit Signature(Ports ports);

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

 protected:
  struct PortSymbols {
    Shape shape;
    std::optional<int> first_value;
  };

  const PortSymbols& symbols_of(std::size_t input) const { return input_symbols_[input]; }

 private:
  PortSymbols new_symbols(const Port& port, bool is_state);

  std::vector<PortSymbols> input_symbols_, state_symbols_;
  int symbol_count_ = 0;
  int first_fresh_symbol_ = 0, first_state_symbol_ = 0, end_of_state_symbols_ = 0;
  std::optional<Dim> time_;
};

/// None, if even its rank is unknown.
inline std::span<const Axis> axes_of(const Port& port) {
  return port.shape ? std::span(*port.shape) : std::span<const Axis>();
}

/// The position of the port with this name. `kind` is "input", "output" or "state".
std::size_t find_port(std::span<const Port> ports, std::string_view name, std::string_view kind);

/// The ports' names in quotes, or "none".
std::string list_names(std::span<const Port> ports);

/// Whether a shape has a port's rank and its fixed sizes.
bool fits(const Port& port, std::span<const Index> shape);
bool may_fit(const Port& port, const Shape& shape);

}  // namespace legato
