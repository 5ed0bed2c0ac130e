// Operators that give symbols their values during a run. The runtime carries them out itself, and
// hands the stretches of graph between them to the device.
#pragma once

#include "graph/ops/facts.hpp"

namespace legato {
class Graph;
}

namespace legato::op {

struct Control {
  static constexpr std::size_t arity = kAnyArity;
  std::vector<Type> results;
  /// The symbols that it sets. Where one is the length of an axis, that axis gives the value.
  std::vector<Dim> defines;

  [[noreturn]] static Tensor evaluate(Tensors, const Extents&) { fail("this value is only known during a run"); }
};

/// Sets one symbol for each element of an integer tensor.
struct Measure : Control {
  static constexpr std::string_view name = "measure";

  std::vector<Type> infer(Types inputs) const;
  auto fields() { return std::tie(results, defines); }
};

/// (condition, arguments...)
struct If : Control {
  static constexpr std::string_view name = "if";
  std::shared_ptr<Graph> then_branch, else_branch;

  std::vector<Type> infer(Types inputs) const;
  auto fields() { return std::tie(results, defines, then_branch, else_branch); }
};

/// (most iterations, condition, carried..., arguments...) gives (carried..., stacked...).
/// The body takes (iteration, carried..., arguments...) and gives (condition, carried..., stacked...).
struct Loop : Control {
  static constexpr std::string_view name = "loop";
  std::shared_ptr<Graph> body;
  std::vector<Type> carried;

  std::vector<Type> infer(Types inputs) const;
  auto fields() { return std::tie(results, defines, body, carried); }
};

/// A graph without control, for the device. It takes (arguments...).
struct Stretch : Control {
  static constexpr std::string_view name = "stretch";
  std::shared_ptr<Graph> body;

  std::vector<Type> infer(Types inputs) const;
  auto fields() { return std::tie(results, body); }
};

}  // namespace legato::op
