// How kernels reach elements.
//
// A kernel is a function of a `Block`, and has two ways to use its threads. Both end when all threads are done.
//   block.each(count, work)                   calls work(i) for every i, in no order
//   block.reduce(count, start, combine, get)  combines every get(i), in no order, and gives all threads the result
// So the host can run the same code, one call after another.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#else
#include <hwy/base.h>
#endif

#include "devices/cuda/kernels/params.hpp"

namespace legato::cuda {

/// One thread, with the interface of a block.
struct Serial {
  template <class Work>
  LEGATO_PORTABLE void each(int count, const Work& work) const {
    for (int i = count - 1; i >= 0; --i) work(i);  // Backwards, so that tests show any reliance on the order.
  }
  template <class T, class Combine, class Get>
  LEGATO_PORTABLE T reduce(int count, T start, const Combine& combine, const Get& get) const {
    for (int i = 0; i < count; ++i) start = combine(start, get(i));
    return start;
  }
};

/// Gives each thread of the grid one item.
template <class Block, class Work>
LEGATO_PORTABLE void for_items(const Block& block, int items, const Work& work) {
  const int first = block.index() * kThreads;
  block.each(items - first < kThreads ? items - first : kThreads, [&](int i) { work(first + i); });
}

#ifdef __CUDACC__
using Half = __half;
using BFloat = __nv_bfloat16;
template <class To, class From>
LEGATO_PORTABLE To convert_half(From x) {
  return static_cast<To>(x);
}
template <class T>
LEGATO_PORTABLE T* reachable(T* address) {
  return address;
}
#else
using Half = hwy::float16_t;
using BFloat = hwy::bfloat16_t;
template <class To, class From>
To convert_half(From x) {
  return hwy::ConvertScalarTo<To>(x);
}
/// An emulated GPU sets this bit in its addresses, so that the host faults on them as it would on a real one's.
constexpr std::uintptr_t kEmulatedBit = std::uintptr_t{1} << 55;
template <class T>
T* reachable(T* address) {
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(address) & ~kEmulatedBit);  // NOLINT(*-int-to-ptr)
}
#endif

struct Flag {
  std::uint8_t byte;
};
template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, BFloat>;

/// As `Tensor::cast` does.
template <class To, class From>
LEGATO_PORTABLE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) return x;
  else if constexpr (std::is_same_v<From, Flag>) return convert<To>(x.byte != 0 ? 1 : 0);
  else if constexpr (kIsHalf<From>) return convert<To>(convert_half<float>(x));
  else if constexpr (std::is_same_v<To, Flag>) return {x != 0};
  else if constexpr (kIsHalf<To>) return convert_half<To>(static_cast<float>(x));
  else if constexpr (std::is_integral_v<From> || !std::is_integral_v<To>) return static_cast<To>(x);
  else if (x >= From{0x1p63} && x < From{0x1p64}) return static_cast<To>(static_cast<std::uint64_t>(x));
  else return static_cast<To>(std::abs(x) < From{0x1p63} ? static_cast<Index>(x) : INT64_MIN);
}

/// Calls `visit` with a value of the type. Kernels that compute in `float` never meet types that it cannot hold.
template <class Computed, class Visit>
LEGATO_PORTABLE void with_type(DType dtype, const Visit& visit) {
  if (dtype == DType::f32) return visit(float{});
  if (dtype == DType::f16) return visit(Half{});
  switch (dtype) {
    case DType::bf16: return visit(BFloat{});
    case DType::boolean: return visit(Flag{});
    case DType::i8: return visit(std::int8_t{});
    case DType::u8: return visit(std::uint8_t{});
    case DType::i16: return visit(std::int16_t{});
    case DType::u16: return visit(std::uint16_t{});
    default: break;
  }
  if constexpr (sizeof(Computed) == sizeof(Index)) {
    if (dtype == DType::i32) return visit(std::int32_t{});
    if (dtype == DType::u32) return visit(std::uint32_t{});
    if (dtype == DType::i64) return visit(Index{});
    if (dtype == DType::u64) return visit(std::uint64_t{});
    visit(double{});
  }
}

template <class T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  T values[kWidth];

  LEGATO_PORTABLE T& operator[](int i) { return values[i]; }
  LEGATO_PORTABLE const T& operator[](int i) const { return values[i]; }
};

LEGATO_PORTABLE void report(const Memory& memory, Failure::Kind kind, Index value = 0, Index limit = 0) {
  Failure& failure = reachable(memory.call)->failure;
  if (failure.step < 0) failure = {memory.step, kind, value, limit};
}

struct Place {
  std::byte* address;  ///< Null for a store that must not happen.
  bool is_run;         ///< Whether the rest of a pack follows it in memory.
};

LEGATO_PORTABLE Place locate(const Memory& memory, const Operand& operand, int offset, bool is_store = false) {
  const Index region = operand.buffer.region;
  int element = operand.first + offset;
  std::byte* base = region == Regions::scratch ? memory.scratch : nullptr;
  bool is_run = true;
  if (region > Regions::scratch) {
    const CallHeader* call = reachable(memory.call);
    const bool is_state = region >= memory.first_state;
    int stream = element;
    const int within = operand.lane.take_remainder(stream);
    const bool is_idle = stream >= call->streams;
    if (is_store && (is_idle || (is_state && (call->failure.step >= 0 || call->has_host_failed != 0)))) return {};
    if (is_idle || is_state) element = within;
    base = reinterpret_cast<std::byte* const*>(call + 1)[is_state && !is_idle ? region + stream : region];
    is_run = within + kPack <= operand.lane.count();
  }
  const auto address =
      reinterpret_cast<std::uintptr_t>(base) + operand.buffer.offset + Index{element} * operand.element_size;
  return {reachable(reinterpret_cast<std::byte*>(address)), is_run};  // NOLINT(*-int-to-ptr): constants have no base
}

LEGATO_PORTABLE bool takes_pack(const Place& place, const Operand& operand, int step) {
  return step == 1 && place.is_run &&
         (reinterpret_cast<std::uintptr_t>(place.address) & (kPack * operand.element_size - 1)) == 0;
}

template <class T = float>
LEGATO_PORTABLE T load(const Memory& memory, const Operand& operand, int offset) {
  const std::byte* address = locate(memory, operand, offset).address;
  T value{};
  with_type<T>(operand.dtype, [&]<class Kept>(Kept) { value = convert<T>(*reinterpret_cast<const Kept*>(address)); });
  return value;
}

template <class T>
LEGATO_PORTABLE void store(const Memory& memory, const Operand& operand, int offset, T value) {
  if (std::byte* address = locate(memory, operand, offset, true).address)
    with_type<T>(operand.dtype, [&]<class Kept>(Kept) { *reinterpret_cast<Kept*>(address) = convert<Kept>(value); });
}

template <int kWidth>
LEGATO_PORTABLE Pack<float, kWidth> load_pack(const Memory& memory, const Operand& operand, int offset, int step) {
  Pack<float, kWidth> pack{};
  if (const Place place = locate(memory, operand, offset); kWidth > 1 && takes_pack(place, operand, step)) {
    with_type<float>(operand.dtype, [&]<class Kept>(Kept) {
      const auto kept = *reinterpret_cast<const Pack<Kept, kWidth>*>(place.address);
      for (int i = 0; i < kWidth; ++i) pack[i] = convert<float>(kept[i]);
    });
    return pack;
  }
  for (int i = 0; i < kWidth; ++i) pack[i] = i > 0 && step == 0 ? pack[0] : load(memory, operand, offset + i * step);
  return pack;
}

template <int kWidth>
LEGATO_PORTABLE void store_pack(const Memory& memory, const Operand& operand, int offset, int step,
                                const Pack<float, kWidth>& pack) {
  if (const Place place = locate(memory, operand, offset, true); kWidth > 1 && takes_pack(place, operand, step)) {
    return with_type<float>(operand.dtype, [&]<class Kept>(Kept) {
      Pack<Kept, kWidth> kept;
      for (int i = 0; i < kWidth; ++i) kept[i] = convert<Kept>(pack[i]);
      *reinterpret_cast<Pack<Kept, kWidth>*>(place.address) = kept;
    });
  }
  for (int i = 0; i < kWidth; ++i) store(memory, operand, offset + i * step, pack[i]);
}

}  // namespace legato::cuda
