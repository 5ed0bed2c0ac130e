// What each kernel reads and writes, worked out from its parameters alone.
#pragma once

#include "devices/cpu/kernels/params.hpp"
#include "plan/encoder.hpp"

namespace legato::cpu {

/// Some bytes around an address among a plan's parameters.
struct Access {
  Index step;  ///< -1 for a fetch.
  const Address& address;
  Index begin, end;
  Index alignment;
  bool writes;
};

/// Calls `visit` once for each address that is not null. Throws if a parameter is out of its kernel's range, or a step
/// needs more tables or temporary memory than the list has. The plan is for one stream.
void for_each_access(const StepList& list, Table<Fetch> fetches, const Plan& plan, const Kernels& kernels,
                     const std::function<void(const Access&)>& visit);

}  // namespace legato::cpu
