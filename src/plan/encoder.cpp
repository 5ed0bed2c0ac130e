#include "plan/encoder.hpp"

#include "plan/memory.hpp"

namespace legato {

void StepList::evaluate(const ReferenceParams& params,
                        const std::function<std::byte*(const ReferenceParams::Operand&)>& place) const {
  std::vector<Tensor> inputs;
  for (const ReferenceParams::Operand& input : (*this)[params.inputs]) {
    const auto shape = (*this)[input.shape];
    const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(), place(input));
    inputs.emplace_back(input.dtype, Extents(shape.begin(), shape.end()), borrowed);
  }
  const std::vector<Tensor> results = legato::evaluate(operators[params.op], inputs);
  for (std::size_t i = 0; i < results.size(); ++i)
    std::copy_n(results[i].data(), results[i].bytes(), place((*this)[params.outputs][i]));
}

std::uint32_t Encoder::append(const void* bytes, std::size_t size) {
  std::vector<std::byte>& tables = list_.tables;
  const auto offset = static_cast<std::size_t>(round_up(std::ssize(tables), alignof(Index)));
  require(offset + size <= UINT32_MAX, "the plan is larger than 4 GiB");
  tables.resize(offset + size);
  std::copy_n(static_cast<const std::byte*>(bytes), size, tables.data() + offset);
  return static_cast<std::uint32_t>(offset);
}

void Encoder::reference_step(const Op& op, const Task& task) {
  const auto operands = [&](const std::vector<View>& views) {
    std::vector<ReferenceParams::Operand> all;
    all.reserve(views.size());
    for (const View& view : views) all.push_back({address(view), dtype(view), table(view.extents.vector())});
    return table(all);
  };
  list_.operators.push_back(op);
  step(ReferenceParams{list_.operators.size() - 1, operands(task.reads), operands(task.writes)});
}

}  // namespace legato
