#include <algorithm>
#include <cstring>

#include "devices/cpu/kernels/simd.hpp"
#include "graph/transpose.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

template <Index kSize>
void copy_each(const void* from, void* to, Loop<2> rows, Loop<2> columns) {
  for (Index r = 0; r < rows.count; ++r) {
    const auto* source = static_cast<const std::byte*>(from) + r * rows.stride[0] * kSize;
    auto* target = static_cast<std::byte*>(to) + r * rows.stride[1] * kSize;
    if (columns.stride[0] == 1 && columns.stride[1] == 1) {
      std::memmove(target, source, columns.count * kSize);
      continue;
    }
    HWY_UNROLL(4)
    for (Index c = 0; c < columns.count; ++c)
      std::memcpy(target + c * columns.stride[1] * kSize, source + c * columns.stride[0] * kSize, kSize);
  }
}

/// Fills contiguous rows with `vector(source row, column, lanes)`.
template <class Vector>
HWY_INLINE void fill_rows(const float* from, float* to, Loop<2> rows, Index columns, const Vector& vector) {
  for (Index r = 0; r < rows.count; ++r, from += rows.stride[0], to += rows.stride[1])
    for_each_vector(columns, [&](Index c, auto lanes) LEGATO_INLINE { lanes.store(vector(from, c, lanes), to + c); });
}

void copy_even(const float* from, float* to, Loop<2> rows, Index columns) {
  fill_rows(from, to, rows, columns, [&](const float* row, Index c, auto) LEGATO_INLINE {
    const Index left = 2 * (columns - c) - 1;
    const V high = left > kLanes ? hn::LoadN(d, row + 2 * c + kLanes, left - kLanes) : hn::Zero(d);
    return hn::ConcatEven(d, high, hn::LoadN(d, row + 2 * c, left));
  });
}

/// Two contiguous lines, `gap` apart, become pairs.
void interleave(const float* from, Index gap, float* to, Index count) {
  for (Index i = 0; i < count; i += kLanes) {
    const V a = hn::LoadN(d, from + i, count - i);
    const V b = hn::LoadN(d, from + gap + i, count - i);
    const Index left = 2 * (count - i);
    store_first(hn::InterleaveWholeLower(d, a, b), to + 2 * i, left);
    if (left > kLanes) store_first(hn::InterleaveWholeUpper(d, a, b), to + 2 * i + kLanes, left - kLanes);
  }
}

/// Three planes, `gap` apart, become pixels.
template <class T>
void interleave_three(const T* from, Index gap, T* to, Index count) {
  constexpr hn::CappedTag<T, kLanes> dt;
  for (Index next = 0; next < count; next += kLanes) {
    const Index i = HWY_MIN(next, count - kLanes);
    hn::StoreInterleaved3(hn::LoadU(dt, from + i), hn::LoadU(dt, from + gap + i), hn::LoadU(dt, from + 2 * gap + i), dt,
                          to + 3 * i);
  }
}

bool makes_pixels(Loop<2> rows, Loop<2> columns) {
  return columns.stride[1] == 3 && columns.stride[0] == 1 && rows.count == 3 && rows.stride[1] == 1 &&
         columns.count >= kLanes;
}

/// Rows that are one move each.
template <Index kColumns>
void copy_short_rows(const float* from, float* to, Loop<2> rows) {
  HWY_UNROLL(4)
  for (Index r = 0; r < rows.count; ++r) {
    constexpr hn::CappedTag<float, kColumns> short_row;
    hn::StoreU(hn::LoadU(short_row, from + r * rows.stride[0]), short_row, to + r * rows.stride[1]);
  }
}

/// Contiguous rows go to every `kStep`th place, by masked stores.
template <int kStep>
void spread(const float* from, float* to, Loop<2> rows, Index columns) {
  constexpr Index kTaken = (kLanes + kStep - 1) / kStep;
  HWY_ALIGN static constexpr auto kSources = [] {
    std::array<std::int32_t, kLanes> sources{};
    for (int lane = 0; lane < kLanes; ++lane) sources[lane] = lane % kStep == 0 ? lane / kStep : kLanes - 1;
    return sources;
  }();
  const auto sources = hn::Load(di, kSources.data());
  for (Index c = 0; c < columns; c += kTaken) {
    const Index count = HWY_MIN(kTaken, columns - c);
    const auto places = hn::RebindMask(d, hn::Lt(sources, hn::Set(di, static_cast<int>(count))));
    for (Index r = 0; r < rows.count; ++r) {
      const V row = hn::LoadN(d, from + r * rows.stride[0] + c, count);
      hn::BlendedStore(hn::TableLookupLanes(row, hn::IndicesFromVec(d, sources)), places, d,
                       to + r * rows.stride[1] + c * kStep);
    }
  }
}

}  // namespace

void copy_block(const float* from, float* to, Loop<2> rows, Loop<2> columns) {
  constexpr Index kLongRow = 1024;
  constexpr bool kMasksAreCheap = HWY_TARGET <= HWY_AVX3;
  if (makes_pixels(rows, columns)) return interleave_three(from, rows.stride[0], to, columns.count);
  if (kMasksAreCheap && columns.stride[0] == 1 && columns.count >= 4) {
    if (columns.stride[1] == 2 && (rows.count != 2 || rows.stride[1] != 1))
      return spread<2>(from, to, rows, columns.count);
    if (columns.stride[1] == 3) return spread<3>(from, to, rows, columns.count);
  }
  if (columns.stride[1] != 1 && rows.stride[1] == 1) std::swap(rows, columns);
  const Index step = columns.stride[0];
  if (columns.stride[1] == 1) {
    if (step == 1 && columns.count >= kLongRow) return copy_each<4>(from, to, rows, columns);
    if (step == 1 && columns.count == kLanes) return copy_short_rows<kLanes>(from, to, rows);
    if (step == 1 && columns.count == kLanes / 2) return copy_short_rows<kLanes / 2>(from, to, rows);
    if (step == 1 && columns.count == kLanes / 4) return copy_short_rows<kLanes / 4>(from, to, rows);
    if (step == 1)
      return fill_rows(from, to, rows, columns.count,
                       [](const float* row, Index c, auto lanes) LEGATO_INLINE { return lanes.load(row + c); });
    if (columns.count == 2 && rows.stride[0] == 1 && rows.stride[1] == 2) return interleave(from, step, to, rows.count);
    if (step == 0)
      return fill_rows(from, to, rows, columns.count,
                       [](const float* row, Index, auto) LEGATO_INLINE { return hn::Set(d, *row); });
    if (step == 2 && columns.count >= 4) return copy_even(from, to, rows, columns.count);
    if (rows.stride[0] == 1 && rows.count >= 4 && columns.count >= 4)
      return transpose_words(from, step, to, rows.stride[1], rows.count, columns.count);
  }
  if (columns.count < 8 && rows.count > columns.count) std::swap(rows, columns);
  copy_each<4>(from, to, rows, columns);
}

namespace {

HWY_INLINE void copy_rows(const std::byte* from, std::byte* to, Index size, const Loop<2>& rows,
                          const Loop<2>& columns) {
  if (size == 4) copy_block(reinterpret_cast<const float*>(from), reinterpret_cast<float*>(to), rows, columns);
  else if (size == 8) copy_each<8>(from, to, rows, columns);
  else if (size == 2) copy_each<2>(from, to, rows, columns);
  else if (makes_pixels(rows, columns))
    interleave_three(reinterpret_cast<const std::uint8_t*>(from), rows.stride[0], reinterpret_cast<std::uint8_t*>(to),
                     columns.count);
  else copy_each<1>(from, to, rows, columns);
}

HWY_INLINE void copy_loops(const std::byte* from, std::byte* to, Index size, std::span<const Loop<2>> outer,
                           const Loop<2>& rows, const Loop<2>& columns) {
  for_each_position(outer, [&](const Odometer<2>& at) LEGATO_INLINE {
    copy_rows(from + at[0] * size, to + at[1] * size, size, rows, columns);
  });
}

HWY_NOINLINE void copy_share(const CopyParams& p, const Memory& memory) {
  const auto copy = [&](const Odometer<2>& at, Range rows, Range columns) LEGATO_INLINE {
    const auto place = [&](Address base, int side) {
      return memory.at<std::byte>(base) +
             (at[side] + rows.begin * p.rows.stride[side] + columns.begin * p.columns.stride[side]) * p.element_size;
    };
    copy_rows(place(p.from, 0), place(p.to, 1), p.element_size, {rows.size(), p.rows.stride},
              {columns.size(), p.columns.stride});
  };
  constexpr Index kFewRows = 4;
  if (count_of(memory[p.outer]) * p.rows.count < kFewRows * memory.parts && p.columns.count >= memory.parts)
    for_each_position(memory[p.outer], [&](const Odometer<2>& at) LEGATO_INLINE {
      copy(at, {0, p.rows.count}, memory.share(p.columns.count));
    });
  else if (p.rows.count < kFewRows)  // They may be interleaved.
    for_each_share(memory, memory[p.outer], 1, [&](const Odometer<2>& at, Range) LEGATO_INLINE {
      copy(at, {0, p.rows.count}, {0, p.columns.count});
    });
  else
    for_each_share(memory, memory[p.outer], p.rows.count,
                   [&](const Odometer<2>& at, Range rows) LEGATO_INLINE { copy(at, rows, {0, p.columns.count}); });
}

}  // namespace

void run(const CopyParams& p, const Memory& memory) {
  if (memory.parts > 1) return copy_share(p, memory);
  copy_loops(memory.at<std::byte>(p.from), memory.at<std::byte>(p.to), p.element_size, memory[p.outer], p.rows,
             p.columns);
}

void run(const RingCopyParams& p, const Memory& memory) {
  const std::size_t outer = p.copy.outer.size;
  const Index size = p.copy.element_size;
  Index start = p.start + *memory.at<Index>(p.turn);
  if (start >= p.size) start -= p.size;
  std::array places{memory.at<std::byte>(p.copy.from), memory.at<std::byte>(p.copy.to)};
  places[p.side] += start * size;

  if (p.along < 0) return copy_loops(places[0], places[1], size, memory[p.copy.outer], p.copy.rows, p.copy.columns);

  Loop<2> loops[kMaxLoops];
  std::ranges::copy(memory[p.copy.outer], loops);
  loops[outer] = p.copy.rows;
  loops[outer + 1] = p.copy.columns;
  Loop<2>& along = loops[p.along];
  const Index stride = along.stride[p.side];
  Index left = along.count;
  if (start + (left - 1) * stride >= p.size) along.count = (p.size - start + stride - 1) / stride;
  for (; left > 0; along.count = left -= along.count) {
    copy_loops(places[0], places[1], size, {loops, outer}, loops[outer], loops[outer + 1]);
    for (int side = 0; side < 2; ++side)
      places[side] += (along.count * along.stride[side] - (side == p.side ? p.size : 0)) * size;
  }
}

void run(const TurnParams& p, const Memory& memory) {
  Index& turn = *memory.at<Index>(p.turn);
  turn += turn + p.by < p.size ? p.by : p.by - p.size;
}

void run(const GatherParams& p, const Memory& memory) {
  const Index bytes = p.run * p.element_size;
  const Loop<3> inner = p.inner;
  for_each_share(memory, memory[p.outer], inner.count, [&](const Odometer<3>& at, Range own) LEGATO_INLINE {
    const auto* data = memory.at<std::byte>(p.data);
    const auto* indices = memory.at<std::byte>(p.indices);
    auto* result = memory.at<std::byte>(p.to);
    for (Index i = own.begin; i < own.end; ++i) {
      const Index which = at[1] + i * inner.stride[1];
      const Index index = p.index_size == 8 ? reinterpret_cast<const std::int64_t*>(indices)[which]
                                            : reinterpret_cast<const std::int32_t*>(indices)[which];
      if (index < -p.length || index >= p.length) index_out_of_range(index, p.length);
      const Index position = index < 0 ? index + p.length : index;
      const std::byte* from = data + (at[0] + i * inner.stride[0] + position * p.stride) * p.element_size;
      std::byte* to = result + (at[2] + i * inner.stride[2]) * p.element_size;
      if (bytes == 4) std::memcpy(to, from, 4);
      else std::memcpy(to, from, bytes);
    }
  });
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
