// Activations as piecewise-linear tables.
#pragma once

#include <legato/legato.hpp>

#include "fixed/layers.hpp"

namespace legato::fixed {

/// Of a function that levels off on both sides, such as a sigmoid.
struct Plateaus {
  double start;    ///< The magnitude of input from which it no longer changes.
  double largest;  ///< Of all its results.
};
std::optional<Plateaus> plateaus_of(const Layer& layer);

struct Table {
  Tensor segments;
  op::FixedTable op;
};
/// For every int16. Throws if the error cannot be met within the limit.
Table design_table(const Layer& layer, double input_scale, double scale, const FixedOptions& options);

}  // namespace legato::fixed
