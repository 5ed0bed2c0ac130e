#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace legato::cpu {

/// Denormals cost some processors a hundred cycles each, and decaying states are full of them.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(read()) { write(kFlushAndRoundToNearest); }
  ~FlushDenormals() { write(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
#ifdef __aarch64__
  struct Flags {
    std::uint64_t control, status;
  };
  static constexpr Flags kFlushAndRoundToNearest{1 << 24, 0};  // One bit flushes both operands and results.
  static Flags read() {
    Flags flags;
    asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(flags.control), "=r"(flags.status));
    return flags;
  }
  static void write(Flags flags) {
    asm volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(flags.control), "r"(flags.status) : "memory");
  }
#else
  using Flags = std::uint32_t;
  static constexpr Flags kDenormalsAreZero = 0x40;
  static constexpr Flags kFlushAndRoundToNearest = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kDenormalsAreZero;
  static Flags read() { return _mm_getcsr(); }
  static void write(Flags flags) { _mm_setcsr(flags); }
#endif
  Flags saved_;
};

}  // namespace legato::cpu
