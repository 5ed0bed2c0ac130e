// How large a model's values get.
#pragma once

#include "fixed/scales.hpp"
#include "runtime/blueprint.hpp"

namespace legato {

/// Calls that span the ranges which the options give the inputs.
std::vector<Sample> made_up_samples(std::span<const Port> inputs, const FixedOptions& options);

class Calibration {
 public:
  Calibration(const Outline& outline, const std::vector<Assumptions::Guard>& guards, const Graph& graph,
              const std::vector<fixed::Layer>& layers);

  using Ranges = std::map<std::string, double>;

  /// As one stream, whose states are clipped to any ranges that they have. It starts the figures afresh.
  void run(std::span<const Sample> samples, const Ranges& ranges);
  /// The relative error of the outputs that clipping would add to the last run's. Infinite if there are none to tell
  /// by.
  double harm_of(std::span<const Sample> samples, const Ranges& ranges) const;
  /// Runs some more, with these states anywhere in these ranges.
  void stir(std::span<const Sample> samples, const Ranges& ranges);

  std::vector<fixed::Demand> demands;  ///< By the values' numbers.
  struct Extent {
    double low = INFINITY, high = -INFINITY;
    double early = 0;  ///< The largest magnitude in the first half.

    double largest() const { return std::max({0.0, -low, high}); }
  };
  std::map<std::string, Extent> states;  ///< Of what steps left in them.

 private:
  Outputs step(Stream& stream, std::span<const Sample> samples, std::size_t number);

  std::vector<const Value*> watched_;
  std::optional<Program> program_;  // Its last output has the peaks of those.
  std::vector<Outputs> answers_;
};

}  // namespace legato
