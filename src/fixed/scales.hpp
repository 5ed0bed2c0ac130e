#pragma once

#include "fixed/layers.hpp"

namespace legato::fixed {

/// What the samples reached is multiplied by this, and then rounded up to a power of two.
constexpr double kHeadroom = 1.5;

/// The largest power of two at which int16 reaches this far, or one step short.
double scale_for(double range);

/// What is known of a layer's result beforehand.
struct Demand {
  double largest = 0;  ///< The magnitude that the samples reached.
  double scale = 0;    ///< If it is given.
};

struct Scale {
  double steps = 0;  ///< That make 1.
  /// Whether its readers could not tell a larger value from the largest that it holds.
  bool may_clip = false;
};

/// Both lists go by the values' numbers. Values that are joined, or pass through a state, get one scale unless that
/// would cost one of them its precision.
std::vector<Scale> solve_scales(const Graph& graph, const std::vector<Layer>& layers,
                                const std::vector<Demand>& demands);

}  // namespace legato::fixed
