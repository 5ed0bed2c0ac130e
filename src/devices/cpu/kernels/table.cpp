#include "devices/cpu/kernels/tile.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

template <class Params>
void entry(const std::byte* params, const Memory& memory) {
  run(*reinterpret_cast<const Params*>(params), memory);
}

Index exercise() {
  constexpr Index kPasses = 20'000;
  Tile<6, 2> tile;
  tile.each([](V& sum, int r, int v) LEGATO_INLINE { sum = hn::Set(d, static_cast<float>(2 * r + v)); });
  const volatile int one = 1;
  const V half = hn::Set(d, 0.5F * static_cast<float>(one));
  for (Index pass = 0; pass < kPasses; ++pass)
    tile.each([&](V& sum, int, int) LEGATO_INLINE { sum = hn::MulAdd(half, half, sum); });
  tile.each([](V sum, int, int) LEGATO_INLINE { hwy::PreventElision(hn::GetLane(sum)); });
  return kPasses * Index{sizeof tile.sums / sizeof(float)};
}

template <class... Params>
constexpr Kernels table_of() {
  Kernels table{kLanes, kPanelWidth, {}, exercise};
  ((table.run[static_cast<std::size_t>(Params::id)] = entry<Params>), ...);
  return table;
}

}  // namespace

extern constinit const Kernels kKernels =
    table_of<CopyParams, RingCopyParams, TurnParams, GatherParams, PointwiseParams, ProductParams, CrossedParams,
             DotsParams, PackParams, IntegerParams, FixedParams, WinogradInParams, WinogradOutParams, DepthwiseParams,
             RecurrentParams, FourierParams, ReduceParams, SoftmaxParams, NormalizeParams>();

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
