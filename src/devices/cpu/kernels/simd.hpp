// What all kernels share. Each kernel source is compiled once for every instruction set.
#pragma once

#include <hwy/highway.h>

#include "devices/cpu/kernels/params.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using D = hn::ScalableTag<float>;
using V = hn::Vec<D>;
constexpr D d;
constexpr hn::RebindToSigned<D> di;

constexpr Index kLanes = hn::MaxLanes(d);
constexpr int kRegisters = HWY_REGISTERS;
constexpr int kPanelVectors = kRegisters >= 32 ? 4 : 2;
constexpr Index kPanelWidth = kPanelVectors * kLanes;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

void run(const CopyParams& p, const Memory& memory);
void run(const RingCopyParams& p, const Memory& memory);
void run(const TurnParams& p, const Memory& memory);
void run(const GatherParams& p, const Memory& memory);
void run(const PointwiseParams& p, const Memory& memory);
void run(const ProductParams& p, const Memory& memory);
void run(const CrossedParams& p, const Memory& memory);
void run(const DotsParams& p, const Memory& memory);
void run(const PackParams& p, const Memory& memory);
void run(const IntegerParams& p, const Memory& memory);
void run(const FixedParams& p, const Memory& memory);
void run(const WinogradInParams& p, const Memory& memory);
void run(const WinogradOutParams& p, const Memory& memory);
void run(const DepthwiseParams& p, const Memory& memory);
void run(const RecurrentParams& p, const Memory& memory);
/// A layer whose directions each fit in a vector.
void run_in_registers(const RecurrentParams& p, const Memory& memory);
void run(const FourierParams& p, const Memory& memory);
void run(const ReduceParams& p, const Memory& memory);
void run(const SoftmaxParams& p, const Memory& memory);
void run(const NormalizeParams& p, const Memory& memory);

/// Copies rows of 4-byte elements, bit for bit. Strides are for (from, to).
void copy_block(const float* from, float* to, Loop<2> rows, Loop<2> columns);

/// A whole vector. Code that takes this or `Part` is written once for a loop's body and its tail.
struct Whole {
  HWY_INLINE static V load(const float* from) { return hn::LoadU(d, from); }
  HWY_INLINE static V keep_or(V, V value) { return value; }
  HWY_INLINE static void store(V value, float* to) { hn::StoreU(value, d, to); }
};

/// The first lanes of a vector.
struct Part {
  Index lanes;

  HWY_INLINE V load(const float* from) const { return hn::LoadN(d, from, lanes); }
  HWY_INLINE V keep_or(V other, V value) const { return hn::IfThenElse(hn::FirstN(d, lanes), value, other); }
  HWY_INLINE void store(V value, float* to) const { hn::StoreN(value, d, to, lanes); }
};

/// Calls `body(position, Whole or Part)` for each vector of `count` elements.
template <class Body>
HWY_INLINE void for_each_vector(Index count, const Body& body) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole());
  if (i < count) body(i, Part{count - i});
}

/// A vector of packed weights. Narrow ones are finite, which is all that Highway's stand-in for SSE2 can widen.
template <bool kNarrow>
HWY_INLINE V load_weights(const float* from) {
  if constexpr (kNarrow)
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<hwy::float16_t, D>(), reinterpret_cast<const hwy::float16_t*>(from)));
  else return hn::LoadU(d, from);
}

/// `count` is a multiple of the lanes.
HWY_INLINE void widen_weights(const float* from, Index count, float* to) {
  HWY_UNROLL(4)
  for (Index i = 0; i < count; i += kLanes) hn::Store(load_weights<true>(from + i / 2), d, to + i);
}

/// Masked stores are slow on some processors, and do not feed the loads that follow them.
HWY_INLINE void store_first(V value, float* to, Index lanes) {
  if (lanes >= kLanes) hn::StoreU(value, d, to);
  else hn::StoreN(value, d, to, lanes);
}

// These keep a NaN in `x`.
#if HWY_ARCH_ARM
// Highway chooses the instructions that drop it.
HWY_INLINE V at_least(V x, V low) { return V(vmaxq_f32(low.raw, x.raw)); }
HWY_INLINE V at_most(V x, V high) { return V(vminq_f32(high.raw, x.raw)); }
#else
// x86's minimum and maximum return their second operand when either is one.
HWY_INLINE V at_least(V x, V low) { return hn::Max(low, x); }
HWY_INLINE V at_most(V x, V high) { return hn::Min(high, x); }
#endif
HWY_INLINE V max_or_nan(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_least(a, b)); }
HWY_INLINE V min_or_nan(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, at_most(a, b)); }
HWY_INLINE V leaky(V x, V slope) { return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), hn::Mul(x, slope), x); }

/// Lines that are `stride` apart.
template <class T>
struct Rows {
  T* first;
  Index stride;
  HWY_INLINE T* operator[](Index row) const { return first + row * stride; }
};

/// Walks nested loops, keeping each operand's offset.
template <std::size_t kOperands>
class Odometer {
 public:
  HWY_INLINE explicit Odometer(std::span<const Loop<kOperands>> loops) : loops_(loops) {
    for (std::size_t i = 0; i < loops.size(); ++i) left_[i] = loops[i].count;
  }

  HWY_INLINE Index operator[](std::size_t operand) const { return offsets_[operand]; }

  /// From the first position to another.
  void skip(Index positions) {
    for (std::size_t i = loops_.size(); i-- > 0; positions /= loops_[i].count) {
      const Index passes = positions % loops_[i].count;
      left_[i] -= passes;
      for (std::size_t k = 0; k < kOperands; ++k) offsets_[k] += passes * loops_[i].stride[k];
    }
  }

  /// False after the last position.
  HWY_INLINE bool advance() {
    for (std::size_t i = loops_.size(); i-- > 0;) {
      const Loop<kOperands>& loop = loops_[i];
      const bool goes_on = --left_[i] > 0;
      for (std::size_t k = 0; k < kOperands; ++k)
        offsets_[k] += goes_on ? loop.stride[k] : loop.stride[k] * (1 - loop.count);
      if (goes_on) return true;
      left_[i] = loop.count;
    }
    return false;
  }

 private:
  std::span<const Loop<kOperands>> loops_;
  std::array<Index, kOperands> offsets_{};
  Index left_[kMaxLoops];
};

template <std::size_t kOperands, class Body>
HWY_INLINE void for_each_position(std::span<const Loop<kOperands>> loops, const Body& body) {
  Odometer<kOperands> at(loops);
  do body(at);
  while (at.advance());
}

template <std::size_t kOperands>
HWY_INLINE Index count_of(std::span<const Loop<kOperands>> loops) {
  Index count = 1;
  for (const Loop<kOperands>& loop : loops) count *= loop.count;
  return count;
}

/// Each position has some rows. Calls `body(position, its rows)` for a range of them all.
template <std::size_t kOperands, class Body>
HWY_INLINE void for_each_row_in(Range all, std::span<const Loop<kOperands>> loops, Index rows, const Body& body) {
  Odometer<kOperands> at(loops);
  Index first = 0;
  if (all.begin > 0) {
    at.skip(all.begin / rows);
    first = all.begin % rows;
  }
  for (Index left = all.size(); left > 0; first = 0, at.advance()) {
    const Range own{first, HWY_MIN(rows, first + left)};
    body(at, own);
    left -= own.size();
  }
}

template <std::size_t kOperands, class Body>
HWY_INLINE void for_each_share(const Memory& memory, std::span<const Loop<kOperands>> loops, Index rows,
                               const Body& body) {
  for_each_row_in(memory.share(count_of(loops) * rows), loops, rows, body);
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

/// A lambda that is part of its caller's loop.
#define LEGATO_INLINE HWY_ATTR __attribute__((always_inline))
