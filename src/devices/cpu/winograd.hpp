// Convolutions with fewer multiplications: which form pays, and the weights in it.
#pragma once

#include "devices/cpu/machine.hpp"
#include "graph/graph.hpp"

namespace legato::cpu {

struct WinogradForm {
  /// A kernel that is longer than a tile allows goes in groups of taps a tile's step apart, which share the inputs'
  /// transforms.
  struct Axis {
    Index points = 1, step = 1, groups = 1;

    bool operator==(const Axis&) const = default;
    Index tiles_for(Index count, Index dilation) const {
      const Index span = step * dilation;
      return count / span * dilation + std::min(count % span, dilation);
    }
  };
  std::array<Axis, 2> axes;

  bool operator==(const WinogradForm&) const = default;
  Index points() const { return axes[0].points * axes[1].points; }
  Index groups() const { return axes[0].groups * axes[1].groups; }
  /// `weights` is a convolution's, and the result [points, groups, inputs, outputs].
  Tensor transformed(const Tensor& weights) const;
};

/// A convolution's windows, with one of a single tap in front if it has only one.
std::array<op::Window, 2> two_windows(const op::Windowed& conv);

/// The forms that a node could take.
std::vector<WinogradForm> winograd_forms(const Node& node);
/// The form that beats the direct convolution, if any. `all_weights` is the bytes of the whole model's.
std::optional<WinogradForm> choose_winograd_form(const Machine& machine, const Node& node, Index all_weights);

}  // namespace legato::cpu
