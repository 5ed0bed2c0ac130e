// Legato's fixed-point arithmetic. Every device computes with these functions, and so does an exported image.
#pragma once

#include <stdint.h>

enum {
  /// A bias counts in 256ths of the result's step.
  LEGATO_BIAS_BITS = 8,
  /// A segment of a table is its first input, its result there in a bias's units, and its slope in 65536ths.
  LEGATO_SEGMENT_WORDS = 3,
  LEGATO_SLOPE_BITS = 16
};

static inline int64_t legato_round(int64_t fine) { return (fine + (1 << (LEGATO_BIAS_BITS - 1))) >> LEGATO_BIAS_BITS; }

/// Brings an exact sum of products to the result's scale. A gain is a 16-bit multiplier times 256, plus a shift.
static inline int64_t legato_rescale(int64_t sum, int32_t gain, int32_t bias) {
  const int16_t multiplier = (int16_t)(gain >> 8);
  return legato_round((sum * multiplier >> (gain & 63)) + bias);
}

static inline int64_t legato_follow(const int32_t* segment, int64_t x) {
  return legato_round(segment[1] + ((x - segment[0]) * segment[2] >> (LEGATO_SLOPE_BITS - LEGATO_BIAS_BITS)));
}

/// The segments are in order, and the first starts at the lowest input.
static inline int64_t legato_look_up(const int32_t* table, intptr_t segments, int32_t x) {
  for (intptr_t half = segments / 2; half > 0; segments -= half, half = segments / 2)
    table += table[half * LEGATO_SEGMENT_WORDS] <= x ? half * LEGATO_SEGMENT_WORDS : 0;
  return legato_follow(table, x);
}

/// Applies a layer's own limits, and then counts a value that 16 bits cannot hold.
static inline int16_t legato_saturate(int64_t value, int32_t low, int32_t high, uint32_t* saturations) {
  const int64_t raised = value < low ? low : value;
  const int64_t wanted = raised > high ? high : raised;
  const int64_t floored = wanted < INT16_MIN ? INT16_MIN : wanted;
  const int64_t held = floored > INT16_MAX ? INT16_MAX : floored;
  *saturations += held != wanted ? 1 : 0;
  return (int16_t)held;
}
