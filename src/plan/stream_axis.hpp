#pragma once

#include "graph/graph.hpp"

namespace legato {

/// Gives every value that depends on an input or a state a leading axis of `streams`, and the
/// results too. Returns false, having used a length of 1, if streams cannot share weights.
bool add_stream_axis(Graph& graph, const Dim& streams);
/// The types of values that have that axis, without it.
std::vector<Type> types_for_one_stream(const BoundGraph& bound, const Values& values);

}  // namespace legato
