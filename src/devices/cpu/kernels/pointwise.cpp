#include <bit>
#include <numeric>

#include "devices/cpu/kernels/math.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

using Operand = PointwiseParams::Operand;
using Instruction = PointwiseParams::Instruction;

struct Slot {
  float* data;
  Index mask;  ///< Of positions: 0 keeps reading the one vector that a scalar fills.
};

HWY_INLINE V truth(hn::Mask<D> mask) { return hn::IfThenElseZero(mask, hn::Set(d, 1.0F)); }
HWY_INLINE auto as_integers(V x) { return hn::BitCast(di, x); }

constexpr hn::Rebind<hwy::float16_t, D> dh;
using Halves = hn::Vec<decltype(dh)>;

#if HWY_TARGET != HWY_SSE2
HWY_INLINE V from_halves(Halves x) { return hn::PromoteTo(d, x); }
HWY_INLINE Halves to_halves(V x) { return hn::DemoteTo(dh, x); }
#else
// Highway's stand-in for the missing instructions knows no infinity or NaN.
using CompilersHalves = _Float16 __attribute__((vector_size(16)));
HWY_INLINE V from_halves(Halves x) {
  const auto lanes = std::bit_cast<CompilersHalves>(x.raw);
  return hn::Dup128VecFromValues(d, lanes[0], lanes[1], lanes[2], lanes[3]);
}
HWY_INLINE Halves to_halves(V x) {
  CompilersHalves lanes{};
  for (int i = 0; i < kLanes; ++i) lanes[i] = static_cast<_Float16>(x.raw[i]);
  return {std::bit_cast<decltype(Halves::raw)>(lanes)};
}
#endif

template <Opcode kOpcode>
HWY_INLINE V compute(V a, V b, V c) {
  using enum Opcode;
  const V zero = hn::Zero(d);
  switch (kOpcode) {
    case neg: return hn::Neg(a);
    case abs: return hn::Abs(a);
    case sign: return hn::IfThenElse(hn::Gt(hn::Abs(a), zero), hn::CopySign(hn::Set(d, 1.0F), a), a);
    case floor: return hn::Floor(a);
    case ceil: return hn::Ceil(a);
    case round: return hn::Round(a);
    case sqrt: return hn::Sqrt(a);
    case exp: return math::exp(a);
    case expm1: return math::expm1(a);
    case log: return math::log(a);
    case tanh: return math::tanh(a);
    case sigmoid: return math::sigmoid(a);
    case erf: return math::erf(a);
    case erfc: return math::erfc(a);
    case gelu: return math::gelu(a);
    case softplus: return math::softplus(a);
    case sin: return math::sin(a);
    case cos: return math::cos(a);
    case from_i32: return hn::ConvertTo(d, as_integers(a));
    case to_i32: return hn::BitCast(d, hn::ConvertTo(di, a));
    case silu: return hn::Mul(a, math::sigmoid(a));
    case to_half: return from_halves(to_halves(a));
    case add: return hn::Add(a, b);
    case sub: return hn::Sub(a, b);
    case mul: return hn::Mul(a, b);
    case div: return hn::Div(a, b);
    case pow: return math::pow(a, b);
    case min: return min_or_nan(a, b);
    case max: return max_or_nan(a, b);
    case leaky: return HWY_NAMESPACE::leaky(a, b);
    case elu: return hn::IfThenElse(hn::Lt(a, zero), hn::Mul(math::expm1(a), b), a);
    case equal: return truth(hn::Eq(a, b));
    case less: return truth(hn::Lt(a, b));
    case less_equal: return truth(hn::Le(a, b));
    case equal_i32: return truth(hn::RebindMask(d, hn::Eq(as_integers(a), as_integers(b))));
    case add_i32: return hn::BitCast(d, hn::Add(as_integers(a), as_integers(b)));
    case mul_i32: return hn::BitCast(d, hn::Mul(as_integers(a), as_integers(b)));
    case min_i32: return hn::BitCast(d, hn::Min(as_integers(a), as_integers(b)));
    case max_i32: return hn::BitCast(d, hn::Max(as_integers(a), as_integers(b)));
    case scale: return hn::Mul(a, b);
    case select: return hn::IfThenElse(hn::Eq(a, zero), c, b);
    case mul_add: return hn::MulAdd(a, b, c);
    case mul_sub: return hn::MulSub(a, b, c);
    case clamp: return min_or_nan(max_or_nan(a, b), c);
    case quantize: return hn::Min(hn::Max(hn::Add(hn::Round(a), b), c), hn::Add(c, hn::Set(d, UINT8_MAX)));
    default: return a;
  }
}

template <Opcode kOpcode>
void execute(const Instruction& instruction, const Slot* slots, Index count) {
  float* const result = slots[instruction.result].data;
  const Slot a = slots[instruction.operands[0]];
  const Slot b = slots[instruction.operands[1]];
  const Slot c = slots[instruction.operands[2]];
  for_each_vector(count, [&](Index i, auto lanes) LEGATO_INLINE {
    const auto read = [&](Slot slot) LEGATO_INLINE { return lanes.load(slot.data + (i & slot.mask)); };
    const V zero = hn::Zero(d);
    lanes.store(
        compute<kOpcode>(read(a), kOpcode >= Opcode::add ? read(b) : zero, kOpcode >= Opcode::select ? read(c) : zero),
        result + i);
  });
}

template <std::size_t... kOpcodes>
constexpr auto executors(std::index_sequence<kOpcodes...>) {
  return std::array{execute<static_cast<Opcode>(kOpcodes)>...};
}

constexpr auto kExecutors = executors(std::make_index_sequence<static_cast<std::size_t>(Opcode::load)>());

/// Some rows and columns of the two innermost loops.
struct Block {
  Index row, column, rows, columns;
  bool is_first;  ///< Of those that this thread takes from these rows.

  template <class T>
  T* start(std::byte* base, const Operand& operand) const {
    return reinterpret_cast<T*>(base) + row * operand.row_stride + column * operand.column_stride;
  }

  /// Calls `convert(elements, dense, count)` for runs of up to a vector of contiguous elements.
  template <class T, class Convert>
  HWY_INLINE void each_run(std::byte* base, const Operand& operand, float* dense, const Convert& convert) const {
    const bool is_one_row = operand.column_stride == 1 && operand.row_stride == columns;
    const Index length = is_one_row ? rows * columns : columns;
    const Index run = operand.column_stride == 1 ? kLanes : 1;
    for (Index r = 0; r < (is_one_row ? 1 : rows); ++r) {
      T* row = start<T>(base, operand) + r * operand.row_stride;
      for (Index c = 0; c < length; c += run)
        convert(row + c * operand.column_stride, dense + r * length + c, HWY_MIN(run, length - c));
    }
  }

  template <class T, bool kIsFlag = false>
  void widen(std::byte* base, const Operand& operand, float* dense) const {
    each_run<T>(base, operand, dense, [](const T* from, float* to, Index count) LEGATO_INLINE {
      const auto narrow = hn::LoadN(hn::Rebind<T, D>(), from, count);
      if constexpr (std::is_integral_v<T>) {
        const V wide = hn::ConvertTo(d, hn::PromoteTo(di, narrow));
        hn::StoreU(kIsFlag ? hn::Min(wide, hn::Set(d, 1.0F)) : wide, d, to);
      } else {
        hn::StoreU(from_halves(narrow), d, to);
      }
    });
  }

  template <class T>
  void narrow(std::byte* base, const Operand& operand, float* dense) const {
    each_run<T>(base, operand, dense, [](T* to, const float* from, Index count) LEGATO_INLINE {
      constexpr hn::Rebind<T, D> dn;
      if constexpr (std::is_integral_v<T>)
        hn::StoreN(hn::DemoteTo(dn, hn::ConvertTo(di, hn::LoadU(d, from))), dn, to, count);
      else hn::StoreN(to_halves(hn::LoadU(d, from)), dn, to, count);
    });
  }

  HWY_INLINE void load(std::byte* base, const Operand& operand, float* dense) const {
    if (operand.access == PointwiseParams::scalar) {
      hn::Store(hn::Set(d, *start<float>(base, operand)), d, dense);
    } else if (operand.access >= PointwiseParams::boolean) {
      constexpr std::array kByType{&Block::widen<std::uint8_t, true>, &Block::widen<hwy::float16_t>,
                                   &Block::widen<std::uint8_t>,       &Block::widen<std::int8_t>,
                                   &Block::widen<std::uint16_t>,      &Block::widen<std::int16_t>};
      (this->*kByType[operand.access - PointwiseParams::boolean])(base, operand, dense);
    } else if (operand.access == PointwiseParams::staged || is_first) {
      const Index count = operand.access == PointwiseParams::periodic
                              ? HWY_MAX(kLanes, columns) >> std::countr_zero<std::uint64_t>(columns)
                              : rows;
      copy_block(start<float>(base, operand), dense, {count, {operand.row_stride, columns}},
                 {columns, {operand.column_stride, 1}});
    }
  }

  HWY_INLINE void store(std::byte* base, const Operand& operand, float* dense) const {
    if (operand.access >= PointwiseParams::boolean) {
      constexpr std::array kByType{&Block::narrow<std::uint8_t>,  &Block::narrow<hwy::float16_t>,
                                   &Block::narrow<std::uint8_t>,  &Block::narrow<std::int8_t>,
                                   &Block::narrow<std::uint16_t>, &Block::narrow<std::int16_t>};
      (this->*kByType[operand.access - PointwiseParams::boolean])(base, operand, dense);
    } else if (operand.access == PointwiseParams::staged) {
      copy_block(dense, start<float>(base, operand), {rows, {columns, operand.row_stride}},
                 {columns, {1, operand.column_stride}});
    }
  }
};

}  // namespace

void run(const PointwiseParams& p, const Memory& memory) {
  const auto operands = memory[p.operands];
  const auto counts = memory[p.outer_counts];
  const auto strides = memory[p.outer_strides];
  Slot slots[PointwiseParams::kMaxSlots];
  std::byte* bases[PointwiseParams::kMaxSlots];
  for (std::size_t i = 0; i < p.slots; ++i) slots[i] = {memory.temporary + static_cast<Index>(i) * p.slot_stride, -1};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    bases[i] = memory.at<std::byte>(operands[i].address);
    if (operands[i].access == PointwiseParams::scalar) slots[i].mask = 0;
    if (operands[i].access == PointwiseParams::periodic) slots[i].mask = HWY_MAX(p.columns, kLanes) - 1;
  }

  const auto run_block = [&](const Block& block) LEGATO_INLINE {
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].access == PointwiseParams::direct) slots[i].data = block.start<float>(bases[i], operands[i]);
      else if (i < p.loads) block.load(bases[i], operands[i], slots[i].data);
    }
    for (const Instruction& instruction : memory[p.code])
      kExecutors[static_cast<std::size_t>(instruction.opcode)](instruction, slots, block.rows * block.columns);
    for (std::size_t i = p.loads; i < operands.size(); ++i) block.store(bases[i], operands[i], slots[i].data);
  };

  Index position[kMaxLoops];
  for (std::size_t loop = 0; loop < counts.size(); ++loop) position[loop] = 0;
  Index row = 0;
  Index column = 0;
  Index left = std::numeric_limits<Index>::max();
  if (memory.parts > 1) {
    const Index across = (p.columns + p.block_columns - 1) / p.block_columns;
    const Index down = (p.rows + p.block_rows - 1) / p.block_rows;
    const Range own = memory.share(std::accumulate(counts.begin(), counts.end(), across * down, std::multiplies()));
    left = own.size();
    column = own.begin % across * p.block_columns;
    row = own.begin / across % down * p.block_rows;
    Index skipped = own.begin / across / down;
    for (std::size_t loop = counts.size(); loop-- > 0; skipped /= counts[loop]) {
      position[loop] = skipped % counts[loop];
      for (std::size_t i = 0; i < operands.size(); ++i) bases[i] += strides[i * counts.size() + loop] * position[loop];
    }
  }

  for (bool goes_on = true; goes_on; row = 0) {
    for (const Index first = row; row < p.rows; row += p.block_rows, column = 0) {
      for (; column < p.columns; column += p.block_columns) {
        if (left-- == 0) return;
        run_block({row, column, HWY_MIN(p.block_rows, p.rows - row), HWY_MIN(p.block_columns, p.columns - column),
                   row == first});
      }
    }

    goes_on = false;
    for (std::size_t loop = counts.size(); !goes_on && loop-- > 0;) {
      goes_on = ++position[loop] < counts[loop];
      if (!goes_on) position[loop] = 0;
      for (std::size_t i = 0; i < operands.size(); ++i)
        bases[i] += strides[i * counts.size() + loop] * (goes_on ? 1 : 1 - counts[loop]);
    }
  }
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
