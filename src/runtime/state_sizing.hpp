#pragma once

#include "runtime/signature.hpp"

namespace legato {

/// How a state's open axes get their lengths.
struct StateSizing {
  Type initial;  ///< In terms of the inputs' symbols. A state's own symbol counts as 1.
  Axes growing;  ///< These start at 0.
};

/// `usual` is the graph that probing found, if it found one.
std::vector<StateSizing> size_states(const Signature& signature, const std::optional<Trace>& usual);

}  // namespace legato
