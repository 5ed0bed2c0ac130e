#pragma once

#include "compile/tracer.hpp"
#include "runtime/blueprint.hpp"

namespace legato {

/// `usual` is the graph that probing found, if it found one.
std::vector<StateSizing> size_states(const Tracer& signature, const std::optional<Trace>& usual);

}  // namespace legato
