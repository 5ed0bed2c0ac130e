#pragma once

#include <cmath>

#include "graph/elements.hpp"
#include "graph/ops/reductions.hpp"

namespace legato::op {

/// One step of a reduction.
template <class T>
T combine(Reduce::Kind kind, T total, T value) {
  if (kind == Reduce::sum) return wrapping_add(total, value);
  if (kind == Reduce::product) return wrapping_multiply(total, value);
  return std::isnan(value) || (kind == Reduce::min ? value < total : value > total) ? value : total;
}

}  // namespace legato::op
