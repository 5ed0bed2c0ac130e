#pragma once

#include "runtime/device.hpp"

namespace legato::cpu {

std::unique_ptr<Device> open();

}  // namespace legato::cpu
