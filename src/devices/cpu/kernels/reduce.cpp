#include "devices/cpu/kernels/lines.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

template <class Op>
HWY_INLINE void combine_rows(const ReduceParams& p, const float* from, float* to) {
  constexpr Index kStretch = 64;
  const Index stride = p.stride;
  for (Index start = 0; start < p.length; start += kStretch) {
    const Index end = HWY_MIN(p.length, start + kStretch);
    for_each_vector(p.columns, [&](Index c, auto lanes) LEGATO_INLINE {
      V partial = hn::Set(d, Op::kNeutral);
      for (Index i = start; i < end; ++i) partial = Op::combine(partial, lanes.load(from + i * stride + c));
      lanes.store(start == 0 ? partial : Op::combine(lanes.load(to + c), partial), to + c);
    });
  }
}

template <class Op>
void reduce(const ReduceParams& p, const Memory& memory) {
  const auto reduce_group = [&](Rows<const float> from, Rows<float> to, Index count) LEGATO_INLINE {
    if (p.columns > 1) {
      for (Index r = 0; r < count; ++r) combine_rows<Op>(p, from[r], to[r]);
      return;
    }
    const PerLine results(combine_lines<Op>(
        count, p.length, [&](Index r, Index i, auto lanes) LEGATO_INLINE { return lanes.load(from[r] + i); }));
    for (Index r = 0; r < count; ++r) *to[r] = results.values[r];
  };
  in_groups(memory, memory.at(p.from), memory.at(p.to), memory[p.outer], p.rows, 1, reduce_group);
}

}  // namespace

void run(const ReduceParams& p, const Memory& memory) {
  constexpr std::array kByKind{reduce<Sum>, reduce<Extreme<false>>, reduce<Extreme<true>>};
  if (memory.parts == 1 || count_of(memory[p.outer]) * p.rows.count >= memory.parts ||
      p.columns < 2 * kLanes * memory.parts)
    return kByKind[p.kind](p, memory);
  // Too few lines to go round, as in global pooling.
  const Range vectors = memory.share((p.columns + kLanes - 1) / kLanes);
  ReduceParams own = p;
  own.columns = HWY_MIN(p.columns, vectors.end * kLanes) - vectors.begin * kLanes;
  for (Address* side : {&own.from, &own.to}) side->offset += vectors.begin * kLanes * Index{sizeof(float)};
  kByKind[p.kind](own, {memory.regions, memory.tables});
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
