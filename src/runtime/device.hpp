#pragma once

#include <legato/plan_info.hpp>
#include <map>

#include "plan/plan.hpp"
#include "runtime/device_memory.hpp"
#include "runtime/draft.hpp"
#include "runtime/saturations.hpp"

namespace legato {

/// A graph lowered for a device, with its weights packed and its shapes still open.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Whether one plan can advance several streams.
  virtual bool takes_groups() const = 0;
  /// The plan for one set of shapes. It may refer to this object. Calls do not overlap.
  virtual std::unique_ptr<Plan> bind(Symbols& symbols, const Regions& regions, Types states) = 0;

  /// Binds such a plan for people to look at, if the device has steps and an arena to show.
  virtual std::optional<PlanInfo> describe(Symbols&, const Regions&, Types) { return {}; }
  /// Binds one for `Device::restore`, if the device can keep it in a compiled file.
  virtual std::optional<file::Section> save(Symbols&, const Regions&, Types, file::Heap&) { return {}; }
};

/// What a device's packed weights and plans hold for.
struct Tuning {
  std::string target;
  Extents numbers;

  auto fields() { return std::tie(target, numbers); }
};

/// One program's use of a device. All graphs that it lowers share their packed weights.
class Device {
 public:
  virtual ~Device() = default;

  Saturations saturations;

  /// The device and what it runs on.
  virtual std::string description() const = 0;
  /// Null if it works in the host's.
  virtual const DeviceMemory* memory() const { return nullptr; }
  /// Why it cannot run a node, if it cannot. It is asked only about those that are computed during a run.
  virtual std::optional<std::string> objection_to(const Node&) const { return {}; }
  /// `streams` is the symbol for the number of streams in a call.
  virtual std::unique_ptr<Executable> lower(Graph graph, const Dim& streams) = 0;

  /// Whether its graphs are first rewritten for vector kernels. The rules then need not be where a compiled file runs.
  virtual bool wants_vector_rules() const { return false; }
  /// Asks it to do without methods that make the weights larger.
  virtual void keep_weights_small() {}
  /// Gives the nodes of one name another of its precisions.
  virtual void set_precision(const std::string&, std::string_view) {
    fail("{} has one precision for all layers", description());
  }

  // A device that needs none of the rest gets a compiled file's graphs like any others.

  /// Makes it pack and bind for a named kind of machine, after which it may be unable to run.
  virtual void aim_at(std::string_view target) { fail("{} has no target '{}'", description(), target); }
  virtual Tuning tuning() const { return {}; }
  /// Takes on what a device of its kind in this release was tuned to, unless the machine or the options are against it.
  virtual bool adopt(const Tuning&) { return false; }
  /// Like `lower`, for a draft with a cache whose tuning it has adopted.
  virtual std::unique_ptr<Executable> restore(Draft draft, const Dim& streams) {
    return lower(std::move(draft.graph()), streams);
  }
};

using DeviceOptions = std::map<std::string, std::string>;

/// What a built-in device or a plug-in offers.
struct DeviceKind {
  DeviceOptions options;  ///< Each with what it does.
  /// Gets no other options than those, and one of the precisions. Throws if a value is wrong, or the device does not
  /// work on this machine.
  std::unique_ptr<Device> (*open)(const DeviceOptions& given, std::string_view precision);
  std::vector<std::string> precisions{"f32"};
};

/// A plug-in is a library `liblegato_NAME.so` that holds this line. It shares the engine's own types, so it serves one
/// version.
#define LEGATO_DEVICE(kind_function)                                                                       \
  extern "C" [[gnu::visibility("default")]] const legato::DeviceKind* legato_device(const char* version) { \
    static const legato::DeviceKind kind = kind_function();                                                \
    return version == legato::version() ? &kind : nullptr;                                                 \
  }

/// Throws if there is no such device on this machine, or it has no such options or precision.
std::unique_ptr<Device> open_device(std::string_view name, const DeviceOptions& options, std::string_view precision);

/// By the name of each node that the device cannot run, in bodies too.
std::map<std::string, std::string> objections(const Device& device, const Graph& graph);

}  // namespace legato
