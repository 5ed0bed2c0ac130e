#include "devices/cuda/chains.hpp"

namespace legato::cuda {

int Chains::code_for(const Instruction& instruction, Index line) {
  known_.emplace_back(instruction, line);
  return static_cast<int>(known_.size()) - 1;
}

bool Chains::is_wide(const Schedule& schedule, const Task& task) const {
  const auto is_too_wide = [&](const View& view) { return !fits_float(schedule.buffer(view).dtype); };
  const auto makes_integers = [&](const Expression& expression) {
    const DType dtype = known_[expression.code].first.to;
    return is_integer(dtype) || dtype == DType::f64;
  };
  return std::ranges::any_of(task.reads, is_too_wide) || std::ranges::any_of(task.writes, is_too_wide) ||
         std::ranges::any_of(task.expressions, makes_integers);
}

Index Chains::line_of(const Task& chain) const {
  for (const Expression& expression : chain.expressions)
    if (const Index line = known_[expression.code].second) return line;
  return 0;
}

bool Chains::may_fail(const Task& chain) const {
  return std::ranges::any_of(chain.expressions, [&](const Expression& expression) {
    const Instruction& what = known_[expression.code].first;
    return what.operation == Instruction::binary && !is_float(what.from) &&
           op::Binary(static_cast<op::Binary::Kind>(what.kind)).divides();
  });
}

bool Chains::may_join(const Schedule& schedule, const Task& first, const Task& second) const {
  // An error names one node, and must come before any state is written.
  if (is_wide(schedule, first) != is_wide(schedule, second) || may_fail(first) || may_fail(second)) return false;
  const Index line = std::max(line_of(first), line_of(second));
  if (line_of(first) > 0 && line_of(second) > 0 && line_of(first) != line_of(second)) return false;
  const auto passed = std::ranges::count_if(
      second.reads, [&](const View& read) { return std::ranges::count(first.writes, read.buffer, &View::buffer) > 0; });
  const Index length = std::ssize(first.expressions) + std::ssize(second.expressions) - passed;
  const Index operands = std::ssize(first.reads) + std::ssize(first.writes) + std::ssize(second.reads) +
                         std::ssize(second.writes) - passed;
  return operands <= ChainParams::kMaxOperands && length <= ChainParams::kMaxInstructions &&
         length * (line > 0 ? line : kThreads * kPack) * Index{sizeof(float)} <= ChainParams::kMaxSharedBytes;
}

void Chains::encode(const Task& task, const Schedule& schedule, Encoder& encoder) const {
  const std::vector<View> views = joined(task.reads, task.writes);
  const bool is_copy = task.kind == Task::copy;
  auto loops = chain_loops(is_copy ? task.writes[0].order() : axis_range(0, views[0].rank()), views);

  ChainParams p{.is_wide = is_wide(schedule, task),
                .loads = static_cast<int>(task.reads.size()),
                .stores = static_cast<int>(task.writes.size())};
  const Index line = line_of(task);
  if (!p.is_wide && !loops.empty() && loops.back().count % kPack == 0 && line % kPack == 0) {
    p.width = kPack;
    loops.back().count /= kPack;
    for (std::size_t i = 0; Index & stride : loops.back().stride)
      p.steps.at(i++) = narrow_index(std::exchange(stride, stride * kPack));
  }
  if (line > 0) p.tile = narrow_index(line / p.width);
  p.packs = narrow_index(views[0].size()) / p.width;
  p.walk = walk_of<ChainParams::kMaxOperands>(loops);
  for (std::size_t i = 0; i < views.size(); ++i) p.operands.at(i) = operand_of(views[i], encoder);
  std::ranges::copy(task.stored, p.stored.begin());
  for (const Expression& expression : is_copy ? std::vector{Expression::load(0)} : task.expressions) {
    Instruction& instruction = p.code.at(p.length++) = known_[expression.code].first;
    std::ranges::copy(expression.operands, instruction.operands.begin());
  }
  encoder.step(p);
}

}  // namespace legato::cuda
