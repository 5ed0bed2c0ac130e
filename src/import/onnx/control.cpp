// Branches and sequences, which are both resolved while the graph is built.
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

Results branch(Call& n) {
  n.ignore({"then_branch", "else_branch"});
  return n.run(n.holds(1 - is_equal(n.size_of(0), 0)) ? "then_branch" : "else_branch");
}

Item sequence_insert(Call& n) {
  Values tensors = n.sequence(0);
  const Index given = n.has(2) ? n.size_of(2).value() : std::ssize(tensors);
  const Index position = given == std::ssize(tensors) ? given : op::checked_position(given, std::ssize(tensors));
  tensors.insert(tensors.begin() + position, n[1]);
  return {.sequence = tensors};
}

}  // namespace

void add_control(Table& table) {
  table["If"] = branch;
  table["Identity"] = [](Call& n) { return n.item(0); };
  table["SequenceEmpty"] = [](Call& n) {
    n.ignore({"dtype"});
    return Item{.sequence = Values()};
  };
  table["SequenceConstruct"] = [](Call& n) { return Item{.sequence = n.all_inputs()}; };
  table["SequenceInsert"] = sequence_insert;
  table["SequenceLength"] = [](Call& n) { return n.scalar(DType::i64, Dim(std::ssize(n.sequence(0)))); };
  table["SequenceAt"] = [](Call& n) {
    return n.sequence(0)[op::checked_position(n.size_of(1).value(), std::ssize(n.sequence(0)))];
  };
}

}  // namespace legato::onnx
