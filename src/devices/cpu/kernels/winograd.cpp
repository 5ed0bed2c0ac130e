// The transforms on either side of a convolution in Winograd's form. The points are in the order 0, q, -q, ...,
// infinity.
#include "devices/cpu/kernels/epilogue.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

/// The coefficients in x^2 of the product of x^2 - q^2 over the points, less one. With `kLeftOut` = -1 it is over all.
template <int kPoints, int kLeftOut>
constexpr auto even_polynomial() {
  constexpr auto points = winograd_points<kPoints>();
  std::array<double, points.size() + (kLeftOut < 0 ? 1 : 0)> terms{1};
  for (int j = 0; j < std::ssize(points); ++j)
    for (auto i = std::ssize(terms) - 1; i >= 0 && j != kLeftOut; --i)
      terms[i] = (i > 0 ? terms[i - 1] : 0) - points[j] * points[j] * terms[i];
  return terms;
}

/// Every other element from `x` on, times such coefficients. The last is 1.
template <std::size_t kTerms>
HWY_INLINE V weighted(const std::array<double, kTerms>& terms, const V* x) {
  V sum = x[2 * (kTerms - 1)];
  HWY_UNROLL(4)
  for (std::size_t i = 0; i + 1 < kTerms; ++i)
    sum = hn::MulAdd(hn::Set(d, static_cast<float>(terms[i])), x[2 * i], sum);
  return sum;
}

/// Each point takes the inputs times the polynomial that vanishes at all the others.
template <int kPoints, int kPair = 0>
HWY_INLINE void to_points(const V* x, V* y) {
  if constexpr (kPoints == 1) {
    y[0] = x[0];
  } else if constexpr (kPair == kPoints / 2 - 1) {
    constexpr auto kAll = even_polynomial<kPoints, -1>();
    y[0] = weighted(kAll, x);
    y[kPoints - 1] = weighted(kAll, x + 1);
  } else {
    constexpr auto kOthers = even_polynomial<kPoints, kPair>();
    const V point = hn::Set(d, static_cast<float>(winograd_points<kPoints>()[kPair]));
    const V even = weighted(kOthers, x + 2);
    const V odd = weighted(kOthers, x + 1);
    y[2 * kPair + 1] = hn::MulAdd(point, odd, even);
    y[2 * kPair + 2] = hn::NegMulAdd(point, odd, even);
    to_points<kPoints, kPair + 1>(x, y);
  }
}

/// Output i takes each point's value times its ith power.
template <int kPoints, int kStep>
HWY_INLINE void from_points(const V* x, V* y) {
  y[0] = x[0];
  if constexpr (kPoints > 1) {
    constexpr auto kMagnitudes = winograd_points<kPoints>();
    y[kStep - 1] = x[kPoints - 1];
    HWY_UNROLL(4)
    for (int pair = 0; pair < kPoints / 2 - 1; ++pair) {
      const V both[]{hn::Add(x[2 * pair + 1], x[2 * pair + 2]), hn::Sub(x[2 * pair + 1], x[2 * pair + 2])};
      double power = 1;
      HWY_UNROLL(4)
      for (int i = 0; i < kStep; ++i, power *= kMagnitudes[pair]) {
        const V factor = hn::Set(d, static_cast<float>(power));
        if (pair == 0 && i > 0 && i + 1 < kStep) y[i] = hn::Mul(factor, both[i % 2]);
        else y[i] = power == 1 ? hn::Add(both[i % 2], y[i]) : hn::MulAdd(factor, both[i % 2], y[i]);
      }
    }
  }
}

/// Calls `visit(batch's offsets, the tile's elements, its row, its column)` for this thread's tiles.
template <class Visit>
HWY_INLINE void for_each_tile(const WinogradParams& p, const Memory& memory, const Visit& visit) {
  const WinogradAxis& down = p.axes[0];
  const WinogradAxis& across = p.axes[1];
  for_each_share(memory, memory[p.batches], down.tiles * across.tiles,
                 [&](const Odometer<3>& at, Range own) LEGATO_INLINE {
                   for (Index tile = own.begin; tile < own.end; ++tile)
                     visit(at, memory.at(p.tiles) + at[1] + tile * down.points * across.points * p.pitch,
                           down.start_of(tile / across.tiles), across.start_of(tile % across.tiles));
                 });
}

template <int kDown, int kAcross, class Load>
HWY_INLINE void transform_in(const WinogradParams& p, float* tile, const Load& load) {
  const Index pitch = p.pitch;
  for (Index c = 0; c < pitch; c += kLanes) {
    V half[kAcross][kDown];
    HWY_UNROLL(8)
    for (int j = 0; j < kAcross; ++j) {
      V column[kDown];
      HWY_UNROLL(8)
      for (int i = 0; i < kDown; ++i) column[i] = load(i, j, c);
      to_points<kDown>(column, half[j]);
    }
    HWY_UNROLL(8)
    for (int i = 0; i < kDown; ++i) {
      V row[kAcross];
      V points[kAcross];
      HWY_UNROLL(8)
      for (int j = 0; j < kAcross; ++j) row[j] = half[j][i];
      to_points<kAcross>(row, points);
      HWY_UNROLL(8)
      for (int j = 0; j < kAcross; ++j) hn::Store(points[j], d, tile + (i * kAcross + j) * pitch + c);
    }
  }
}

template <int kDown, int kAcross>
void transform_inputs(const WinogradInParams& p, const Memory& memory) {
  const WinogradAxis down = p.axes[0];
  const WinogradAxis across = p.axes[1];
  float* zeros = memory.temporary;
  for (Index c = 0; c < p.pitch; c += kLanes) hn::Store(hn::Zero(d), d, zeros + c);
  for_each_tile(p, memory, [&](const Odometer<3>& at, float* tile, Index top, Index left) LEGATO_INLINE {
    const float* places[kDown][kAcross];
    for (int i = 0; i < kDown; ++i) {
      const Index row = top + i * down.dilation;
      const bool is_inside = row >= 0 && row < down.length;
      for (int j = 0; j < kAcross; ++j) {
        const Index column = left + j * across.dilation;
        places[i][j] = is_inside && column >= 0 && column < across.length
                           ? memory.at(p.data) + at[0] + row * down.stride + column * across.stride
                           : zeros;
      }
    }
    transform_in<kDown, kAcross>(p, tile,
                                 [&](int i, int j, Index c) LEGATO_INLINE { return hn::LoadU(d, places[i][j] + c); });
  });
}

template <int kDown, int kRows, int kAcross, int kColumns>
void transform_outputs(const WinogradOutParams& p, const Memory& memory) {
  const WinogradAxis down = p.axes[0];
  const WinogradAxis across = p.axes[1];
  const Index pitch = p.pitch;
  const float* bias = memory.at(p.epilogue.bias);
  const float* slope = memory.at(p.epilogue.slope);
  const float* addend = memory.at(p.epilogue.addend);
  for_each_tile(p, memory, [&](const Odometer<3>& at, const float* tile, Index top, Index left) LEGATO_INLINE {
    // Outputs past the edge go to a place of no use.
    float* places[kRows][kColumns];
    const float* addends[kRows][kColumns];
    for (int i = 0; i < kRows; ++i) {
      for (int j = 0; j < kColumns; ++j) {
        const Index row = top + i * down.dilation;
        const Index column = left + j * across.dilation;
        const bool is_inside = row < down.length && column < across.length;
        places[i][j] =
            is_inside ? memory.at(p.data) + at[0] + row * down.stride + column * across.stride : memory.temporary;
        addends[i][j] =
            is_inside && addend ? addend + at[2] + row * down.addend_stride + column * across.addend_stride : tile;
      }
    }
    for (Index c = 0; c < pitch; c += kLanes) {
      V half[kAcross][kRows];
      HWY_UNROLL(8)
      for (int j = 0; j < kAcross; ++j) {
        V column[kDown];
        HWY_UNROLL(8)
        for (int i = 0; i < kDown; ++i) column[i] = hn::Load(d, tile + (i * kAcross + j) * pitch + c);
        from_points<kDown, kRows>(column, half[j]);
      }
      Tile<kRows, kColumns> y;
      HWY_UNROLL(8)
      for (int i = 0; i < kRows; ++i) {
        V row[kAcross];
        HWY_UNROLL(8)
        for (int j = 0; j < kAcross; ++j) row[j] = half[j][i];
        from_points<kAcross, kColumns>(row, y.sums[i]);
      }
      if (bias) y.each([&](V& sum, int, int) LEGATO_INLINE { sum = hn::Add(sum, hn::LoadU(d, bias + c)); });
      if (addend)
        y.each([&](V& sum, int i, int j) LEGATO_INLINE { sum = hn::Add(sum, hn::LoadU(d, addends[i][j] + c)); });
      activate(y, p.epilogue, slope ? slope + c : nullptr, 0);
      const Index lanes = p.channels - c;
      y.each([&](V sum, int i, int j) LEGATO_INLINE { store_first(sum, places[i][j] + c, lanes); });
    }
  });
}

}  // namespace

void run(const WinogradInParams& p, const Memory& memory) {
  const Index points = p.axes[1].points;
  if (p.axes[0].points > 1) (points == 4 ? transform_inputs<4, 4> : transform_inputs<6, 6>)(p, memory);
  else (points == 6 ? transform_inputs<1, 6> : transform_inputs<1, 8>)(p, memory);
}

void run(const WinogradOutParams& p, const Memory& memory) {
  const Index points = p.axes[1].points;
  if (p.axes[0].points > 1) (points == 4 ? transform_outputs<4, 2, 4, 2> : transform_outputs<6, 4, 6, 4>)(p, memory);
  else (points == 6 ? transform_outputs<1, 1, 6, 4> : transform_outputs<1, 1, 8, 4>)(p, memory);
}

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
