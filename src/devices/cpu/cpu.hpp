#pragma once

#include "runtime/device.hpp"

namespace legato::cpu {

DeviceKind kind();

}  // namespace legato::cpu
