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
      adds_beside_multiplies(has_free_adders() && chosen.lanes >= 8),
      has_integer_dots(chosen.lanes == 16 && has_dots_of(Arithmetic::int8)),
      has_bf16_dots(chosen.lanes == 16 && has_dots_of(Arithmetic::bf16)) {}

bool has_dots_of([[maybe_unused]] Arithmetic arithmetic) {
#ifdef __x86_64__
  return arithmetic == Arithmetic::bf16 ? __builtin_cpu_supports("avx512bf16") : __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

Machine Machine::for_layer(const std::string& name) const {
  Machine own = *this;
  if (layer_precisions && layer_precisions->contains(name)) own.precision = layer_precisions->at(name);
  return own;
}

Arithmetic Machine::narrowest() const {
  if (precision == Arithmetic::int8 && !has_integer_dots) return Arithmetic::int16;
  return precision == Arithmetic::bf16 && !has_bf16_dots ? Arithmetic::plain : precision;
}

double Machine::cost_of_term(Arithmetic arithmetic) const {
  if ((arithmetic == Arithmetic::int16 || arithmetic == Arithmetic::pairs) && !has_integer_dots) return 0.65;
  constexpr std::array kCosts{1.0, 0.75, 0.5, 0.25, 0.5, 0.25, 0.5};
  return kCosts.at(static_cast<std::size_t>(arithmetic));
}

double Machine::cost_of_row(Index depth, Index columns, Arithmetic arithmetic, Index runs) const {
  const auto k = static_cast<double>(depth);
  const auto n = static_cast<double>(round_up(columns, kernels.lanes));
  const double terms = cost_of_term(arithmetic) * k * n;
  if (takes_dots(arithmetic)) return terms + 5 * k + 8 * n + static_cast<double>(kernels.lanes * (24 + 8 * runs));
  return arithmetic == Arithmetic::crossed ? terms + 7 * k + 8 * n + 600 : terms + 4 * n;
}

Arithmetic Machine::arithmetic_for(Index depth, Index columns, Index runs) const {
  if (algorithms == eager)
    return takes_dots(narrowest()) ? narrowest() : depth >= 3 ? Arithmetic::crossed : Arithmetic::plain;
  const bool may_cross = algorithms == fastest && adds_beside_multiplies;
  return std::ranges::min({Arithmetic::plain, may_cross ? Arithmetic::crossed : Arithmetic::plain, narrowest()}, {},
                          [&](Arithmetic own) { return cost_of_row(depth, columns, own, runs); });
}

}  // namespace legato::cpu
