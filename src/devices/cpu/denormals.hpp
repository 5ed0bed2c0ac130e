#pragma once

#include <xmmintrin.h>

namespace legato::cpu {

/// Denormals cost some processors a hundred cycles each, and decaying states are full of them.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(kFlushAndRoundToNearest); }
  ~FlushDenormals() { _mm_setcsr(saved_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kDenormalsAreZero = 0x40;
  static constexpr unsigned kFlushAndRoundToNearest = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kDenormalsAreZero;
  unsigned saved_;
};

}  // namespace legato::cpu
