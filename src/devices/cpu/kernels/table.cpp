#include "devices/cpu/kernels/simd.hpp"

HWY_BEFORE_NAMESPACE();
namespace legato::cpu::HWY_NAMESPACE {
namespace {

template <class Params>
void entry(const std::byte* params, const Memory& memory) {
  run(*reinterpret_cast<const Params*>(params), memory);
}

template <class... Params>
constexpr Kernels table_of() {
  Kernels table{kLanes, kPanelWidth, {}};
  ((table.run[static_cast<std::size_t>(Params::id)] = entry<Params>), ...);
  return table;
}

}  // namespace

extern constinit const Kernels kKernels =
    table_of<CopyParams, RingCopyParams, TurnParams, GatherParams, PointwiseParams, ProductParams, RecurrentParams,
             FourierParams, ReduceParams, SoftmaxParams, NormalizeParams>();

}  // namespace legato::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
