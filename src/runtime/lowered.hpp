#pragma once

#include "runtime/device.hpp"

namespace legato {

/// A draft without control operators, on a device.
class Lowered {
 public:
  Lowered(Draft draft, Device& device, const Dim& streams);

  Executable& executable() const { return *executable_; }

  /// The regions for a group of streams. Throws unless the graph takes just these types, each for one stream.
  Regions checked_regions(Symbols& symbols, Types inputs, Types states, Index streams = 1) const;
  std::unique_ptr<Plan> bind(Symbols& symbols, Types inputs, Types states, Index streams = 1) const {
    return executable_->bind(symbols, checked_regions(symbols, inputs, states, streams), states);
  }

 private:
  std::vector<op::Input> arguments_;
  int outputs_, next_states_;
  std::unique_ptr<Executable> executable_;
};

}  // namespace legato
