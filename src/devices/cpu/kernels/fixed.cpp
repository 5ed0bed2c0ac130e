// See `FixedParams`.
#include "devices/cpu/kernels/simd.hpp"
#include "graph/ops/fixed_arithmetic.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

using Word = std::int16_t;
enum Place : std::uint8_t {
  result = 0,
  first = 1,
  segments = 2,
  gain = 1,
  bias = 2,
  left = 3,
  right = 4,
  other_left = 5,
  other_right = 6
};

/// Exact. The sum of the pairs' upper halves cannot wrap, and with it the wrapped sum of the pairs gives the rest.
template <class Weight>
HWY_INLINE Index dot_product(const Word* a, const Weight* b, Index length) {
  constexpr hn::Repartition<Word, D> dw;
  constexpr hn::Rebind<Weight, decltype(dw)> dn;
  constexpr Index kStep = hn::MaxLanes(dw);
  auto wrapped = hn::Zero(di);
  auto upper = wrapped;
  const auto add = [&](auto x, auto weights) LEGATO_INLINE {
    decltype(x) wide;
    if constexpr (sizeof(Weight) == 1) wide = hn::PromoteTo(dw, weights);
    else wide = weights;
    const auto pairs = hn::WidenMulPairwiseAdd(di, x, wide);
    wrapped = hn::Add(wrapped, pairs);
    upper = hn::Add(upper, hn::ShiftRight<16>(hn::Sub(pairs, hn::Set(di, 1))));  // A pair can be 2^31 itself.
  };
  Index k = 0;
  for (; k + kStep <= length; k += kStep) add(hn::LoadU(dw, a + k), hn::LoadU(dn, b + k));
  if (k < length) add(hn::LoadN(dw, a + k, length - k), hn::LoadN(dn, b + k, length - k));
  const Index most = Index{hn::ReduceSum(di, upper)} * 65536;
  return most + static_cast<std::uint32_t>(hn::ReduceSum(di, wrapped) - most);
}

/// Some adjacent results. They go through each stage together, in loops that the compiler vectorises.
class Run {
 public:
  static constexpr Index kLongest = 128;

  Run(const FixedParams& params, const Memory& memory, const Odometer<FixedParams::kOperands>& at, Range columns)
      : p(params), memory_(memory), at_(at), first_(columns.begin), count_(columns.size()) {}

  void compute() {
    Word line[kLongest];
    switch (p.kind) {
      case FixedParams::from_reals:
        for (Index i = 0; i < count_; ++i)
          values_[i] = nearest_step(*operand<float>(first)[i] * static_cast<float>(p.scale), saturations_);
        break;
      case FixedParams::table: look_up(adjacent(first, line)); break;
      case FixedParams::smallest:
      case FixedParams::largest:
        for (Index i = 0; i < count_; ++i) {
          const std::span window(operand<Word>(first)[i], p.length);
          values_[i] = p.kind == FixedParams::smallest ? std::ranges::min(window) : std::ranges::max(window);
        }
        break;
      case FixedParams::dots: multiply_lines<Word>(); break;
      case FixedParams::dots_of_bytes: multiply_lines<std::int8_t>(); break;
      case FixedParams::products:
      case FixedParams::pairs:
        std::fill_n(values_, count_, 0);
        add_products(left, right);
        if (p.kind == FixedParams::pairs) add_products(other_left, other_right);
        rescale();
    }
    store();
  }

 private:
  template <class T>
  HWY_INLINE Rows<T> operand(Place place) const {
    return {memory_.at<T>(p.operands[place]) + at_[place] + first_ * p.columns.stride[place], p.columns.stride[place]};
  }

  /// An operand's elements where they are, or else copied to `room`.
  template <class T>
  HWY_NOINLINE const T* adjacent(Place place, T* room) const {
    const Rows<T> x = operand<T>(place);
    if (x.stride == 1) return x.first;
    if (x.stride == 0) std::fill_n(room, count_, *x.first);
    for (Index i = 0; x.stride != 0 && i < count_; ++i) room[i] = *x[i];
    return room;
  }

  HWY_NOINLINE void add_products(Place one, Place other) {
    Word rooms[2][kLongest];
    const Word* a = adjacent(one, rooms[0]);
    const Word* b = adjacent(other, rooms[1]);
    for (Index i = 0, end = count_; i < end; ++i) values_[i] += a[i] * b[i];
  }

  template <class Weight>
  void multiply_lines() {
    const Rows<Word> a = operand<Word>(left);
    const Rows<Weight> b = operand<Weight>(right);
    for (Index i = 0, end = count_, length = p.length; i < end; ++i) values_[i] = dot_product(a[i], b[i], length);
    rescale();
  }

  HWY_NOINLINE void rescale() {
    std::int32_t rooms[2][kLongest];
    const std::int32_t* gains = adjacent(gain, rooms[0]);
    const std::int32_t* biases = adjacent(bias, rooms[1]);
    for (Index i = 0, end = count_; i < end; ++i) values_[i] = legato_rescale(values_[i], gains[i], biases[i]);
  }

  /// Counting the segments that a vector of inputs has passed is quicker than a search for each.
  void look_up(const Word* x) {
    constexpr Index kMostCounted = 64 * kLanes;
    constexpr hn::Repartition<Word, D> dw;
    const auto* table = memory_.at<std::int32_t>(p.operands[segments]);
    if (p.length > kMostCounted) {
      for (Index i = 0; i < count_; ++i) values_[i] = legato_look_up(table, p.length, x[i]);
      return;
    }
    Word found[kLongest];
    for (Index i = 0; i < count_; i += hn::Lanes(dw)) {
      const auto inputs = hn::LoadN(dw, x + i, count_ - i);
      auto number = hn::Set(dw, static_cast<Word>(p.length - 1));
      for (Index k = 1; k < p.length; ++k)
        number = hn::Add(
            number,
            hn::VecFromMask(dw, hn::Lt(inputs, hn::Set(dw, static_cast<Word>(table[k * LEGATO_SEGMENT_WORDS])))));
      hn::StoreU(number, dw, found + i);
    }
    for (Index i = 0; i < count_; ++i) values_[i] = legato_follow(table + found[i] * Index{LEGATO_SEGMENT_WORDS}, x[i]);
  }

  void store() const {
    const Rows<Word> y = operand<Word>(result);
    Word room[kLongest];
    Word* held = y.stride == 1 ? y.first : room;
    std::uint32_t count = saturations_;
    for (Index i = 0; i < count_; ++i) held[i] = legato_saturate(values_[i], p.low, p.high, &count);
    for (Index i = 0; y.stride != 1 && i < count_; ++i) *y[i] = room[i];
    if (count > 0 && p.saturations != nullptr) p.saturations->fetch_add(count, std::memory_order_relaxed);
  }

  const FixedParams& p;
  const Memory& memory_;
  const Odometer<FixedParams::kOperands>& at_;
  Index first_, count_;
  std::uint32_t saturations_ = 0;
  Index values_[kLongest];
};

}  // namespace

void run(const FixedParams& p, const Memory& memory) {
  for_each_share(memory, memory[p.outer], p.columns.count, [&](const auto& at, Range own) LEGATO_INLINE {
    for (Index start = own.begin; start < own.end; start += Run::kLongest)
      Run(p, memory, at, {start, HWY_MIN(own.end, start + Run::kLongest)}).compute();
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
