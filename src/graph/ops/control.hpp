// Operators that give symbols their values during a run. The runtime carries them out itself, and
// hands the stretches of graph between them to the device.
#pragma once

#include "graph/ops/facts.hpp"

namespace legato {
class Graph;
}

namespace legato::op {

struct Control {
  std::vector<Type> results;
  /// The symbols that it sets. Where one is the length of an axis, that axis gives the value.
  std::vector<Dim> defines;

  std::vector<Type> infer(Types) const { return results; }
  [[noreturn]] static Tensor evaluate(Tensors, const Extents&) { fail("this value is only known during a run"); }
};

/// Sets one symbol for each element of an integer tensor.
struct Measure : Control {
  static constexpr std::string_view name = "measure";
};

/// (condition, arguments...)
struct If : Control {
  static constexpr std::string_view name = "if";
  std::shared_ptr<Graph> then_branch, else_branch;
};

/// (most iterations, condition, carried..., arguments...) gives (carried..., stacked...).
/// The body takes (iteration, carried..., arguments...) and gives (condition, carried..., stacked...).
struct Loop : Control {
  static constexpr std::string_view name = "loop";
  std::shared_ptr<Graph> body;
  std::vector<Type> carried;
};

}  // namespace legato::op
