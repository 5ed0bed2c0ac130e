#include "graph/graph.hpp"

namespace legato::op {
namespace {

void require_scalar(Types inputs, std::size_t position, DType dtype) {
  require(position < inputs.size() && inputs[position].dtype == dtype && product(inputs[position].shape) == 1,
          "its input {} must be one number of {}", position, dtype);
}

void require_results(const Graph& body, std::size_t count) {
  require(body.outputs.size() == count && body.next_states.empty(), "its graph gives {} values, not {}",
          body.outputs.size(), count);
}

}  // namespace

std::vector<Type> Measure::infer(Types inputs) const {
  require(inputs.size() == 1 && results.size() == 1 && product(inputs[0].shape) == std::ssize(defines),
          "it needs one symbol for each element of its input");
  return results;
}

std::vector<Type> If::infer(Types inputs) const {
  require_scalar(inputs, 0, DType::boolean);
  for (const auto& branch : {then_branch, else_branch}) require_results(*branch, results.size());
  return results;
}

std::vector<Type> Loop::infer(Types inputs) const {
  require_scalar(inputs, 0, DType::i64);
  require_scalar(inputs, 1, DType::boolean);
  require(carried.size() <= std::min(inputs.size() - 2, results.size()), "it cannot carry {} values", carried.size());
  require_results(*body, 1 + results.size());
  return results;
}

std::vector<Type> Stretch::infer(Types) const {
  require_results(*body, results.size());
  return results;
}

}  // namespace legato::op
