#include "legato_runtime.h"

#include "legato_arithmetic.h"

/// A step at one position of its loops.
typedef struct {
  const legato_step* step;
  const legato_region* regions;
  int32_t at[LEGATO_OPERANDS];
  int32_t passes[LEGATO_MOST_LOOPS];
} cursor;

static const legato_region* region_of(const cursor* c, int operand) { return &c->regions[c->step->region[operand]]; }

static int32_t element(const cursor* c, int operand) {
  const legato_region* region = region_of(c, operand);
  switch (region->type) {
    case LEGATO_I16: return ((const int16_t*)region->start)[c->at[operand]];
    case LEGATO_I8: return ((const int8_t*)region->start)[c->at[operand]];
    case LEGATO_U8: return ((const uint8_t*)region->start)[c->at[operand]];
    default: return ((const int32_t*)region->start)[c->at[operand]];
  }
}

/// Moves on along the loops from `first` up to `end`. After their last pass it is back at the first, and returns 0.
static int advance(cursor* c, const legato_loop* loops, int32_t first, int32_t end) {
  while (end-- > first) {
    const int goes_on = ++c->passes[end] < loops[end].count;
    for (int i = 0; i < LEGATO_OPERANDS; ++i) c->at[i] += loops[end].stride[i] * (goes_on ? 1 : 1 - loops[end].count);
    if (goes_on) return 1;
    c->passes[end] = 0;
  }
  return 0;
}

/// Of a and b along one loop, where nearly all the time goes.
static int64_t dot_product(const cursor* c, const legato_loop* loop) {
  const int16_t* a = (const int16_t*)region_of(c, 3)->start + c->at[3];
  const legato_region* b = region_of(c, 4);
  int64_t sum = 0;
  int32_t left = 0;
  int32_t right = c->at[4];
  if (b->type == LEGATO_I8) {
    for (int32_t n = loop->count; n > 0; --n, left += loop->stride[3], right += loop->stride[4])
      sum += (int64_t)a[left] * ((const int8_t*)b->start)[right];
  } else {
    for (int32_t n = loop->count; n > 0; --n, left += loop->stride[3], right += loop->stride[4])
      sum += (int64_t)a[left] * ((const int16_t*)b->start)[right];
  }
  return sum;
}

static int64_t result_of(cursor* c, const legato_loop* loops) {
  const legato_step* step = c->step;
  const int32_t end = step->outer_loops + step->inner_loops;
  int64_t total = step->kind < LEGATO_SUM ? element(c, 1) : 0;
  switch (step->kind) {
    case LEGATO_COPY: return total;
    case LEGATO_TABLE:
      return legato_look_up((const int32_t*)region_of(c, 2)->start + c->at[2], step->segments, (int32_t)total);
    case LEGATO_SMALLEST:
    case LEGATO_LARGEST:
      while (advance(c, loops, step->outer_loops, end))
        if ((element(c, 1) > total) == (step->kind == LEGATO_LARGEST)) total = element(c, 1);
      return total;
    case LEGATO_PAIRS: total = (int64_t)element(c, 3) * element(c, 4) + (int64_t)element(c, 5) * element(c, 6); break;
    default:
      do total += dot_product(c, &loops[end - 1]);
      while (advance(c, loops, step->outer_loops, end - 1));
  }
  return legato_rescale(total, element(c, 1), element(c, 2));
}

uint32_t legato_run_steps(const legato_step* steps, int32_t count, const legato_loop* loops,
                          const legato_region* regions) {
  uint32_t saturations = 0;
  cursor c;
  c.regions = regions;
  for (int i = 0; i < LEGATO_MOST_LOOPS; ++i) c.passes[i] = 0;
  for (c.step = steps; c.step < steps + count; ++c.step) {
    const legato_loop* own = loops + c.step->first_loop;
    int16_t* results = (int16_t*)region_of(&c, 0)->start;
    for (int i = 0; i < LEGATO_OPERANDS; ++i) c.at[i] = c.step->offset[i];
    do {
      const int64_t wanted = result_of(&c, own);
      results[c.at[0]] = legato_saturate(wanted, c.step->low, c.step->high, &saturations);
    } while (advance(&c, own, 0, c.step->outer_loops));
  }
  return saturations;
}
