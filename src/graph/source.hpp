#pragma once

#include <legato/legato.hpp>

#include "graph/assumptions.hpp"
#include "graph/builder.hpp"

namespace legato {

/// What a `Model` holds: the means to build its graph for given inputs.
class detail::Source {
 public:
  virtual ~Source() = default;

  std::string name;  ///< For messages.
  std::vector<Port> inputs, outputs;
  std::vector<Port> states, next_states;  ///< Those that the model itself declares.
  std::map<std::string, std::string> metadata;
  std::uint64_t fingerprint = 0;  ///< Of the files that it was read from, and of the edits since.

  /// Throws, naming them all, if any operators cannot be built.
  virtual void require_supported() const = 0;
  /// Adds the model's nodes, given a value for each input and then each state. Returns the outputs and then the next
  /// states.
  virtual Values build(Graph& graph, const Values& arguments, Assumptions& assumptions) const = 0;
};

}  // namespace legato
