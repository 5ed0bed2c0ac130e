// Sequences and optionals, which exist only while the graph is built.
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

Index position(Call& n, std::size_t input) {
  return op::checked_position(n.integer_of(input), std::ssize(n.sequence(0)));
}

Item insert(Call& n) {
  Values tensors = n.sequence(0);
  const bool appends = !n.has(2) || n.integer_of(2) == std::ssize(tensors);
  tensors.insert(appends ? tensors.end() : tensors.begin() + position(n, 2), n[1]);
  return {.sequence = tensors};
}

Item erase(Call& n) {
  Values tensors = n.sequence(0);
  require(!tensors.empty(), "the sequence is empty");
  tensors.erase(n.has(1) ? tensors.begin() + position(n, 1) : tensors.end() - 1);
  return {.sequence = tensors};
}

Results map(Call& n) {
  n.ignore({"body"});
  const std::size_t length = n.sequence(0).size();
  std::vector<Values> mapped(n.output_count());
  for (std::size_t i = 0; i < length; ++i) {
    Values arguments;
    for (std::size_t k = 0; k < n.input_count(); ++k) {
      require(n.has(k) || n.sequence(k).size() == length, "the sequences differ in length");
      arguments.push_back(n.has(k) ? n[k] : n.sequence(k)[i]);
    }
    const Values results = n.run("body", arguments).tensors();
    require(results.size() == mapped.size(), "the body gives {} outputs, not {}", results.size(), mapped.size());
    for (std::size_t k = 0; k < mapped.size(); ++k) mapped[k].push_back(results[k]);
  }
  Results results;
  for (const Values& tensors : mapped) results.push_back({.sequence = tensors});
  return results;
}

bool is_present(Call& n) { return n.input_count() > 0 && (n.has(0) || n.item(0).sequence); }

}  // namespace

void add_sequences(Table& table) {
  table["Identity"] = [](Call& n) { return n.item(0); };
  table["SequenceEmpty"] = [](Call& n) {
    n.ignore({"dtype"});
    return Item{.sequence = Values()};
  };
  table["SequenceConstruct"] = [](Call& n) { return Item{.sequence = n.all_inputs()}; };
  table["SequenceInsert"] = insert;
  table["SequenceErase"] = erase;
  table["SequenceMap"] = map;
  table["SequenceLength"] = [](Call& n) { return n.scalar(DType::i64, Dim(std::ssize(n.sequence(0)))); };
  table["SequenceAt"] = [](Call& n) { return n.sequence(0)[position(n, 1)]; };

  table["Optional"] = [](Call& n) {
    n.ignore({"type"});
    return is_present(n) ? n.item(0) : Item();
  };
  table["OptionalHasElement"] = [](Call& n) { return n.constant(Tensor::scalar(is_present(n))); };
  table["OptionalGetElement"] = [](Call& n) {
    require(is_present(n), "the optional is empty");
    return n.item(0);
  };
}

}  // namespace legato::onnx
