#pragma once

#include <string>
#include <string_view>

#include "devices/cpu/kernels/params.hpp"

namespace legato::cpu {

struct Target {
  std::string_view name;
  const Kernels* kernels;
};

/// The instruction set of this name; with none, the one that LEGATO_CPU_TARGET names, or else the best.
Target chosen_target(std::string wanted);

}  // namespace legato::cpu
