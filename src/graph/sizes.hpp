// Follows shape arithmetic symbolically, so that it never has to run.
#pragma once

#include "graph/graph.hpp"

namespace legato {

bool can_hold_sizes(const Type& type);

/// The elements of a small integer or boolean value, if they are constant or follow from symbols.
std::optional<std::vector<Dim>> sizes_in(Value& value);

/// The elements of a node's output, if they follow from those of its inputs.
std::optional<std::vector<Dim>> derive_sizes(Node& node);

}  // namespace legato
