#pragma once

#include "graph/graph.hpp"
#include "plan/plan.hpp"

namespace legato {

/// A graph lowered for a device, with its weights packed and its shapes still open.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Whether one plan can advance several streams.
  virtual bool takes_groups() const = 0;
  /// The plan for one set of shapes. It may refer to this object. Calls do not overlap.
  virtual std::unique_ptr<Plan> bind(Symbols& symbols, const Regions& regions, Types states) = 0;
};

/// One program's use of a device. All graphs that it lowers share their packed weights.
class Device {
 public:
  virtual ~Device() = default;

  /// The device and what it runs on.
  virtual std::string description() const = 0;
  /// `streams` is the symbol for the number of streams in a call.
  virtual std::unique_ptr<Executable> lower(Graph graph, const Dim& streams) = 0;
};

/// Throws if there is no such device on this machine.
std::unique_ptr<Device> open_device(std::string_view name);

}  // namespace legato
