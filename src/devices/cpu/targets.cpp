#include "devices/cpu/targets.hpp"

#include <cstdlib>
#include <legato/legato.hpp>

#include "graph/type.hpp"

namespace legato::cpu {

// Highway's names for the copies of the kernels.
namespace N_AVX3 {
extern const Kernels kKernels;
}
namespace N_AVX2 {
extern const Kernels kKernels;
}
namespace N_SSE2 {
extern const Kernels kKernels;
}
namespace N_NEON_WITHOUT_AES {
extern const Kernels kKernels;
}

std::span<const Target> all_targets() {
  static constexpr Kernels kAvx512{16, 64}, kAvx2{8, 16}, kSse2{4, 8}, kNeon{4, 16};
  static constexpr std::array<Target, 4> kAll{
      {{"avx512", &kAvx512}, {"avx2", &kAvx2}, {"sse2", &kSse2}, {"neon", &kNeon}}};
  return kAll;
}

std::vector<Target> supported_targets() {
#ifdef __aarch64__
  return {{"neon", &N_NEON_WITHOUT_AES::kKernels}};
#else
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd");
  std::vector<Target> targets;
  if (has_avx512) targets.push_back({"avx512", &N_AVX3::kKernels});
  if (has_avx2) targets.push_back({"avx2", &N_AVX2::kKernels});
  targets.push_back({"sse2", &N_SSE2::kKernels});
  return targets;
#endif
}

std::optional<Target> chosen_target(std::string wanted) {
  const std::vector<Target> targets = supported_targets();
  const std::string_view source = wanted.empty() ? "LEGATO_CPU_TARGET" : "the option 'target'";
  if (const char* usual = std::getenv("LEGATO_CPU_TARGET"); usual != nullptr && wanted.empty()) wanted = usual;
  if (wanted.empty()) return {};
  const auto found = std::ranges::find(targets, wanted, &Target::name);
  require(found != targets.end(), "{} is '{}', but this machine has {}", source, wanted, comma_list(cpu_targets()));
  return *found;
}

}  // namespace legato::cpu

std::vector<std::string> legato::cpu_targets() {
  std::vector<std::string> names;
  for (const cpu::Target& target : cpu::supported_targets()) names.emplace_back(target.name);
  return names;
}
