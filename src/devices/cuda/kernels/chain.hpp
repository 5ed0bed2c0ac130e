// Fused pointwise operations, copies and gathers.
#pragma once

#include "devices/cuda/kernels/lines.hpp"

namespace legato::cuda {

/// A value after it has been kept as `dtype`.
template <class Computed, class T>
LEGATO_PORTABLE Computed rounded(DType dtype, T x) {
  Computed result{};
  with_type<Computed>(dtype, [&]<class Kept>(Kept) { result = convert<Computed>(convert<Kept>(x)); });
  return result;
}

/// `operand(k)` gives a `T`.
template <class T, class Get>
LEGATO_PORTABLE T evaluate(const Instruction& what, const Get& operand) {
  if (what.operation == Instruction::binary)
    return op::apply(static_cast<op::Binary::Kind>(what.kind), operand(0), operand(1));
  if (what.operation == Instruction::unary) return op::apply(static_cast<op::Unary::Kind>(what.kind), operand(0));
  return operand(0);
}

template <int kWidth, class Block>
LEGATO_PORTABLE void run_in_floats(const ChainParams& p, const Memory& memory, const Block& block, int first,
                                   int count) {
  using Floats = Pack<float, kWidth>;
  const auto slot = [&](int number) { return reinterpret_cast<Floats*>(block.shared()) + number * p.tile; };
  for (int number = 0; number < p.length; ++number) {
    const Instruction& what = p.code[number];
    Floats* result = slot(number);
    const auto operand = [&](int k, int i) { return slot(what.operands[k])[i]; };
    if (what.operation == Instruction::load) {
      const int k = what.operands[0];
      block.each(count, [&](int i) {
        result[i] = load_pack<kWidth>(memory, p.operands[k], p.walk.offset(k, first + i), p.steps[k]);
      });
    } else if (what.operation >= Instruction::softmax) {
      const Floats* line = slot(what.operands[0]);
      rescale_line(
          block, what, count * kWidth, [&](int i) { return line[i / kWidth][i % kWidth]; },
          [&](int i, float value) { result[i / kWidth][i % kWidth] = value; });
    } else {
      block.each(count, [&](int i) {
        // Unused operands name the first slot, which is always a load's.
        const Floats x = operand(0, i);
        const Floats y = operand(1, i);
        Floats z = what.operation == Instruction::select ? operand(2, i) : x;
        for (int lane = 0; lane < kWidth; ++lane) {
          if (what.operation == Instruction::select) z[lane] = x[lane] != 0 ? y[lane] : z[lane];
          else
            z[lane] = rounded<float>(what.to, evaluate<float>(what, [&](int k) { return k == 0 ? x[lane] : y[lane]; }));
        }
        result[i] = z;
      });
    }
  }
  block.each(count, [&](int i) {
    for (int k = p.loads; k < p.loads + p.stores; ++k)
      store_pack(memory, p.operands[k], p.walk.offset(k, first + i), p.steps[k], slot(p.stored[k - p.loads])[i]);
  });
}

/// A number of any type. Its instruction or operand knows which.
union Wide {
  double real;
  Index whole;
};

LEGATO_PORTABLE Wide evaluate_wide(const Instruction& what, const Memory& memory, Wide x, Wide y) {
  const auto kept = [&](auto value) {
    return is_float(what.to) ? Wide{.real = rounded<double>(what.to, value)}
                             : Wide{.whole = rounded<Index>(what.to, value)};
  };
  if (is_float(what.from)) return kept(evaluate<double>(what, [&](int k) { return (k == 0 ? x : y).real; }));
  const bool divides = what.kind == op::Binary::div || what.kind == op::Binary::remainder;
  if (what.operation == Instruction::binary && divides && y.whole == 0) {
    report(memory, Failure::division);
    return x;
  }
  const auto whole = [&](int k) { return (k == 0 ? x : y).whole; };
  return what.from == DType::u64
             ? kept(evaluate<std::uint64_t>(what, [&](int k) { return static_cast<std::uint64_t>(whole(k)); }))
             : kept(evaluate<Index>(what, whole));
}

LEGATO_PORTABLE void run_wide(const ChainParams& p, const Memory& memory, int item, Wide* slots) {
  for (int number = 0; number < p.length; ++number) {
    const Instruction& what = p.code[number];
    const auto operand = [&](int k) { return slots[what.operands[k] * p.tile]; };
    Wide& result = slots[number * p.tile];
    if (what.operation == Instruction::load) {
      const Operand& from = p.operands[what.operands[0]];
      const int offset = p.walk.offset(what.operands[0], item);
      result = is_float(from.dtype) ? Wide{.real = load<double>(memory, from, offset)}
                                    : Wide{.whole = load<Index>(memory, from, offset)};
    } else if (what.operation == Instruction::select) {
      result = operand(operand(0).whole != 0 ? 1 : 2);
    } else {
      result = evaluate_wide(what, memory, operand(0), operand(1));
    }
  }
  for (int k = p.loads; k < p.loads + p.stores; ++k) {
    const Wide value = slots[p.stored[k - p.loads] * p.tile];
    if (is_float(p.operands[k].dtype)) store(memory, p.operands[k], p.walk.offset(k, item), value.real);
    else store(memory, p.operands[k], p.walk.offset(k, item), value.whole);
  }
}

template <class Block>
LEGATO_PORTABLE void run(const ChainParams& p, const Memory& memory, const Block& block) {
  const int first = block.index() * p.tile;
  const int count = p.packs - first < p.tile ? p.packs - first : p.tile;
  if (p.width == kPack) run_in_floats<kPack>(p, memory, block, first, count);
  else if (!p.is_wide) run_in_floats<1>(p, memory, block, first, count);
  else block.each(count, [&](int i) { run_wide(p, memory, first + i, reinterpret_cast<Wide*>(block.shared()) + i); });
}

/// The data and the result are given as unsigned integers of their size.
template <class Block>
LEGATO_PORTABLE void run(const GatherParams& p, const Memory& memory, const Block& block) {
  for_items(block, p.items, [&](int item) {
    const auto index = load<Index>(memory, p.indices, p.walk.offset(1, item));
    if (index < -p.length || index >= p.length) return report(memory, Failure::index, index, p.length);
    const int from = p.walk.offset(0, item) + static_cast<int>(index < 0 ? index + p.length : index) * p.stride;
    store(memory, p.to, p.walk.offset(2, item), load<Index>(memory, p.data, from));
  });
}

}  // namespace legato::cuda
