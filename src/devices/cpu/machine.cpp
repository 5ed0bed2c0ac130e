#include "devices/cpu/machine.hpp"

#include <unistd.h>

#include "graph/error.hpp"
#include "plan/memory.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace legato::cpu {
namespace {

Index cache_size(int level, Index usual) {
  const Index size = sysconf(level);
  return size > 0 ? size : usual;
}

/// Zen 5 keeps two adders and two multiply-add units busy at once. Earlier ones lack the register ports for it.
bool has_free_adders() {
#ifdef __x86_64__
  constexpr unsigned kZen5 = 0x1A;
  // Asking takes tens of microseconds in a virtual machine.
  static const bool is_zen5 = [] {
    std::array<unsigned, 4> id{};
    return __builtin_cpu_is("amd") && __get_cpuid(1, id.data(), &id[1], &id[2], &id[3]) != 0 &&
           (id[0] >> 8 & 0xF) + (id[0] >> 20 & 0xFF) >= kZen5;
  }();
  return is_zen5;
#else
  return false;
#endif
}

Machine::Algorithms algorithms_named(std::string_view name) {
  if (name == "plain") return Machine::plain;
  if (name == "eager") return Machine::eager;
  require(name.empty() || name == "fastest", "the option 'algorithms' is '{}', not fastest, plain or eager", name);
  return Machine::fastest;
}

}  // namespace

Machine::Machine(const Kernels& chosen, std::string_view wanted)
    : kernels(chosen),
      algorithms(algorithms_named(wanted)),
      own_cache(algorithms == eager ? 2 << 10 : cache_size(_SC_LEVEL2_CACHE_SIZE, 512 << 10)),
      // A server's is in slices, or shared by many.
      shared_cache(std::min<Index>(cache_size(_SC_LEVEL3_CACHE_SIZE, 8 << 20), 32 << 20)),
      adds_beside_multiplies(has_free_adders() && chosen.lanes >= 8) {}

double Machine::cost_of_row(Index depth, Index columns, bool is_crossed) const {
  const auto k = static_cast<double>(depth);
  const auto n = static_cast<double>(round_up(columns, kernels.lanes));
  return is_crossed ? 0.75 * k * n + 7 * k + 8 * n + 600 : k * n + 4 * n;
}

bool Machine::should_cross(Index depth, Index columns) const {
  if (algorithms != fastest) return algorithms == eager && depth >= 3;
  return adds_beside_multiplies && cost_of_row(depth, columns, true) < cost_of_row(depth, columns, false);
}

}  // namespace legato::cpu
