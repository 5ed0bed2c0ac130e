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
  std::uint64_t fingerprint = 0;  ///< Of the files that it was read from.

  virtual std::map<std::string, int> operators() const = 0;
  virtual std::vector<NodeInfo> nodes() const = 0;
  virtual std::shared_ptr<const Source> with_outputs(const std::vector<std::string>& tensors) const = 0;
  /// Throws, naming them all, if any operators cannot be built.
  virtual void require_supported() const = 0;
  /// Adds the model's nodes, given one value for each input, and returns its outputs.
  virtual Values build(Graph& graph, const Values& arguments, Assumptions& assumptions) const = 0;
};

}  // namespace legato
