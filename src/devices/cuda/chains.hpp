#pragma once

#include "devices/cuda/operands.hpp"

namespace legato::cuda {

/// Numbers the instructions of a schedule's chains, and turns chains and copies into steps.
class Chains {
 public:
  /// The longest line that a chain takes: that leaves it room for a load and one instruction more.
  static constexpr Index kLongestLine = ChainParams::kMaxSharedBytes / sizeof(float) / 2;

  /// `line` is the length of the lines that it works along, if it does.
  int code_for(const Instruction& instruction, Index line = 0);
  bool may_join(const Schedule& schedule, const Task& first, const Task& second) const;
  bool may_fail(const Task& chain) const;
  void encode(const Task& task, const Schedule& schedule, Encoder& encoder) const;

 private:
  bool is_wide(const Schedule& schedule, const Task& task) const;
  Index line_of(const Task& chain) const;

  std::vector<std::pair<Instruction, Index>> known_{{}};  // The first is a load.
};

}  // namespace legato::cuda
