#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "devices/cpu/kernels/params.hpp"

namespace legato::cpu {

struct Target {
  std::string_view name;
  const Kernels* kernels;
};

/// The instruction sets that this machine has, best first.
std::vector<Target> supported_targets();
/// The one of this name; with none, the one that LEGATO_CPU_TARGET names, if any.
std::optional<Target> chosen_target(std::string wanted);
/// Those of any machine. They have the shape of their kernels, but not the kernels.
std::span<const Target> all_targets();

}  // namespace legato::cpu
