// Runs an exported fixed-point image. It uses no heap, operating system, C library or floating point.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { LEGATO_OPERANDS = 7, LEGATO_MOST_LOOPS = 20 };
enum { LEGATO_I16, LEGATO_I8, LEGATO_U8, LEGATO_I32 };

/// A step's operands are its result, and then those named here.
enum {
  LEGATO_COPY,      ///< x
  LEGATO_SMALLEST,  ///< x
  LEGATO_LARGEST,   ///< x
  LEGATO_TABLE,     ///< x, segments
  LEGATO_SUM,       ///< gain, bias, a, b
  LEGATO_PAIRS      ///< gain, bias, a, b, c, d
};

typedef struct {
  const void* start;
  int32_t type;
} legato_region;

/// Offsets and strides count elements.
typedef struct {
  int32_t count, stride[LEGATO_OPERANDS];
} legato_loop;

/// Each pass of its outer loops makes one result, from all passes of the inner ones that follow them.
typedef struct {
  int32_t kind, first_loop, outer_loops, inner_loops;
  int32_t low, high, segments;
  int32_t region[LEGATO_OPERANDS], offset[LEGATO_OPERANDS];
} legato_step;

/// Returns how many values saturated.
uint32_t legato_run_steps(const legato_step* steps, int32_t count, const legato_loop* loops,
                          const legato_region* regions);

#ifdef __cplusplus
}
#endif
