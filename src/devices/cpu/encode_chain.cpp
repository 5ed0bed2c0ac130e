// Turns a fused pointwise chain into a program over slots.
#include "devices/cpu/steps.hpp"
#include "plan/memory.hpp"

namespace legato::cpu {
namespace {

using Instruction = PointwiseParams::Instruction;

/// All of a chain's slots should stay in the first-level cache.
constexpr Index kFloatsInCache = 4096;
constexpr Index kSmallestBlock = 256;
constexpr Index kLargestBlock = 1024;

struct Operation {
  Opcode opcode;
  std::array<int, 3> operands{};

  int arity() const {
    if (opcode == Opcode::load) return 0;
    if (opcode >= Opcode::select) return 3;
    return opcode >= Opcode::add ? 2 : 1;
  }
};

std::vector<int> count_uses(const std::vector<Operation>& operations, const std::vector<int>& stored) {
  std::vector<int> uses(operations.size());
  for (const int value : stored) ++uses[value];
  for (const Operation& operation : operations)
    for (int k = 0; k < operation.arity(); ++k) ++uses[operation.operands.at(k)];
  return uses;
}

/// Moves a product into the sum that is its only user, a maximum into such a minimum, and a sigmoid into its product
/// with its own argument. An unused load stays in its place.
void contract(std::vector<Operation>& operations, const std::vector<int>& stored) {
  const std::vector<int> uses = count_uses(operations, stored);
  const auto take = [&](const Operation& user, int k, Opcode opcode) -> std::optional<std::array<int, 3>> {
    Operation& operand = operations[user.operands.at(k)];
    if (operand.opcode != opcode || uses[user.operands.at(k)] > 1) return {};
    if (opcode == Opcode::sigmoid && operand.operands[0] != user.operands.at(1 - k)) return {};
    return std::exchange(operand, {Opcode::load}).operands;
  };
  for (Operation& user : operations) {
    for (int k = 0; k < 2; ++k) {
      const bool sums = user.opcode == Opcode::add || (user.opcode == Opcode::sub && k == 0);
      if (const auto factors = sums ? take(user, k, Opcode::mul) : std::nullopt)
        user = {user.opcode == Opcode::add ? Opcode::mul_add : Opcode::mul_sub,
                {(*factors)[0], (*factors)[1], user.operands.at(1 - k)}};
      else if (const auto x = user.opcode == Opcode::mul ? take(user, k, Opcode::sigmoid) : std::nullopt)
        user = {Opcode::silu, *x};
      else if (const auto low = user.opcode == Opcode::min ? take(user, k, Opcode::max) : std::nullopt)
        user = {Opcode::clamp, {(*low)[0], (*low)[1], user.operands.at(1 - k)}};
    }
  }
}

/// Gives each value a slot: its operand's, or a temporary that is free again after its last use.
std::vector<Instruction> assign_slots(const Task& task, std::uint32_t& slot_count) {
  std::vector<Operation> operations;
  for (const Expression& given : task.expressions)
    operations.push_back({given.is_load() ? Opcode::load : static_cast<Opcode>(given.code), given.operands});
  contract(operations, task.stored);
  std::vector<int> uses = count_uses(operations, task.stored);
  const auto operand_count = static_cast<std::uint32_t>(task.reads.size() + task.writes.size());
  slot_count = operand_count;

  std::vector<Instruction> code;
  std::vector<std::uint8_t> slots(operations.size());
  std::vector<std::uint8_t> unused;
  for (int i = 0; i < std::ssize(operations); ++i) {
    const Operation& operation = operations[i];
    if (operation.opcode == Opcode::load) {
      slots[i] = static_cast<std::uint8_t>(operation.operands[0]);
      continue;
    }
    Instruction instruction{operation.opcode, 0, {}};
    for (int k = 0; k < operation.arity(); ++k) {
      const int value = operation.operands.at(k);
      instruction.operands.at(k) = slots[value];
      if (--uses[value] == 0 && slots[value] >= operand_count) unused.push_back(slots[value]);
    }
    if (const auto store = std::ranges::find(task.stored, i); store != task.stored.end()) {
      slots[i] = static_cast<std::uint8_t>(std::ssize(task.reads) + (store - task.stored.begin()));
    } else if (unused.empty()) {
      slots[i] = static_cast<std::uint8_t>(slot_count++);
    } else {
      slots[i] = unused.back();
      unused.pop_back();
    }
    instruction.result = slots[i];
    code.push_back(instruction);
  }
  return code;
}

PointwiseParams::Access access(const PointwiseParams& p, DType dtype, Index row_stride, Index column_stride,
                               bool is_load) {
  if (const auto converted = converting_access(dtype)) return *converted;
  const bool is_one_row = p.block_rows == 1;
  if (is_load && column_stride == 0 && (is_one_row || row_stride == 0)) return PointwiseParams::scalar;
  if (column_stride == 1 && (is_one_row || row_stride == p.columns)) return PointwiseParams::direct;
  if (!is_load || row_stride != 0 || p.block_columns != p.columns) return PointwiseParams::staged;
  return std::has_single_bit<std::uint64_t>(p.columns) ? PointwiseParams::periodic : PointwiseParams::repeated;
}

}  // namespace

std::optional<PointwiseParams::Access> converting_access(DType dtype) {
  switch (dtype) {
    case DType::boolean: return PointwiseParams::boolean;
    case DType::f16: return PointwiseParams::f16;
    case DType::u8: return PointwiseParams::u8;
    case DType::i8: return PointwiseParams::i8;
    case DType::u16: return PointwiseParams::u16;
    case DType::i16: return PointwiseParams::i16;
    default: return {};
  }
}

void encode_chain(const Task& task, Encoder& encoder) {
  const std::vector<View> views = joined(task.reads, task.writes);
  auto loops = chain_loops(axis_range(0, views[0].rank()), views);
  const ChainLoop columns = take_innermost(loops, {1, Extents(views.size(), 1)});
  constexpr Index kTinyBlock = 64;
  if (!loops.empty() && loops.back().count * columns.count < kTinyBlock)
    std::iter_swap(std::ranges::max_element(loops, {}, &ChainLoop::count), loops.end() - 1);
  const ChainLoop rows = take_innermost(loops, {1, Extents(views.size())});

  PointwiseParams p{
      .loads = static_cast<std::uint32_t>(task.reads.size()), .rows = rows.count, .columns = columns.count};
  p.code = encoder.table(assign_slots(task, p.slots));
  const Index block = std::clamp(round_up(kFloatsInCache / p.slots, kSmallestBlock), kSmallestBlock, kLargestBlock);
  p.block_columns = columns.count < block * 3 / 2 ? columns.count : block;
  // Long rows are best used where they lie. Short ones are gathered, to spread the dispatch.
  p.block_rows = columns.count >= kSmallestBlock / 2 ? 1 : std::min(rows.count, block * 3 / 2 / columns.count);
  constexpr Index kLine = kAlignment / sizeof(float);
  p.slot_stride = round_up(p.block_rows * p.block_columns, 2 * kLine) + kLine;  // Odd, to spread over cache sets.
  encoder.need_temporary(p.slots * p.slot_stride);

  std::vector<PointwiseParams::Operand> operands;
  Extents counts;
  Extents strides;
  for (const ChainLoop& loop : loops) counts.push_back(loop.count);
  for (std::size_t i = 0; i < views.size(); ++i) {
    operands.push_back({encoder.address(views[i]), rows.stride[i], columns.stride[i],
                        access(p, encoder.dtype(views[i]), rows.stride[i], columns.stride[i], i < p.loads)});
    for (const ChainLoop& loop : loops) strides.push_back(loop.stride[i] * encoder.element_size(views[i]));
  }
  p.operands = encoder.table(operands);
  p.outer_counts = encoder.table(counts);
  p.outer_strides = encoder.table(strides);
  encoder.step(p);
}

}  // namespace legato::cpu
