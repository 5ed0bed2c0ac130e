#pragma once

#include <legato/legato.hpp>

namespace legato {

/// The inputs and outputs that carry state from call to call, judged by name, shape and data flow.
/// Throws, listing the pairs that it considered, where the evidence does not single them out.
std::vector<StatePair> find_state_pairs(const Model& model, const Options& options);

}  // namespace legato
