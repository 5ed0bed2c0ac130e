// What a program is made from, whether that is a model or a compiled file. Nothing in it depends on the machine.
#pragma once

#include "graph/timeline.hpp"
#include "runtime/device.hpp"
#include "runtime/signature.hpp"

namespace legato {

/// How a state's open axes get their lengths.
struct StateSizing {
  Type initial;  ///< In terms of the inputs' symbols. A state's own symbol counts as 1.
  Axes growing;  ///< These start at 0.

  auto fields() { return std::tie(initial, growing); }
};

/// All but the graphs.
struct Outline {
  Ports ports;
  std::map<std::string, std::string> metadata;
  /// The ports' states first, and then what a time axis keeps.
  std::vector<StateSizing> sizings;
  std::map<int, Tensor> initial_states;  ///< Those that are constants, and not zeros.
  /// Whether a call's timing must say which states are fresh, since the graph then computes what they start as.
  bool asks_if_fresh = false;
  bool has_one_route = false;
  std::optional<Timeline> timeline;
  Index delay = 0;

  /// The length of the first input's first axis, if smaller batches may be tried.
  Index batch() const;
  /// Whether many steps of a stream can share the work that need not wait for its states.
  bool may_stage() const;
  /// The types that states start with, given the symbols of a call's inputs, or unset ones.
  Type initial_type(std::size_t state, Symbols& symbols) const;
  std::vector<Type> initial_types(Symbols& symbols) const;

  auto fields() {
    return std::tie(ports, metadata, sizings, initial_states, asks_if_fresh, has_one_route, timeline, delay);
  }
  void after_reading() const;
};

/// One of the three parts of a step. See `split_at_states`.
struct StageDraft {
  Draft draft;
  Axes inputs, outputs;

  auto fields() { return std::tie(draft, inputs, outputs); }
};

/// What the model does with the calls that pass some guards.
struct Route {
  std::vector<Assumptions::Guard> guards;
  std::optional<std::string> refusal;  ///< In place of the draft.
  Draft draft;
  std::vector<StageDraft> stages;  ///< Only in a compiled file.

  auto fields() { return std::tie(guards, refusal, draft, stages); }
};

/// Where and how a program runs.
struct Settings {
  std::string device;
  DeviceOptions device_options;
  std::string precision, weights;
  int threads = 0;
  std::map<std::string, std::string> layer_precisions{};  ///< By the names of nodes, as `quantize` chose them.

  /// That is done to the graph, and the device need not know.
  bool is_fixed() const { return precision == "fixed"; }
  std::shared_ptr<Device> open() const;

  auto fields() { return std::tie(device, device_options, precision, weights, threads, layer_precisions); }
};

/// Any threads may share its constant members.
class Blueprint {
 public:
  virtual ~Blueprint() = default;

  Outline outline;

  /// The one that is worth lowering before any call, if there is one. With a timeline, it is the only step.
  virtual std::optional<Route> take_first_route() = 0;
  virtual Route route_for(Symbols& symbols) const = 0;
  virtual std::vector<StageDraft> stages_for(Symbols& symbols) const = 0;
  /// The graph that ends a sequence.
  virtual Draft finish() const = 0;
  /// Its ports have the batch as their time axis, but it has no timeline. Throws if the model may rest on its batch.
  virtual std::shared_ptr<Blueprint> smaller_batches() const = 0;
  /// Throws if it can say in the model's own nodes why these shapes do not bind.
  virtual void explain(Symbols&) const {}

  /// Visits routes with their stages. Returns false if there are others, which only the model can give.
  virtual bool list_routes(const std::function<void(Route)>& visit) const = 0;
  virtual file::Section save_model(file::Heap& heap) const = 0;
};

/// Compiles what `save_model` gave. The run-only library throws instead.
std::shared_ptr<Blueprint> reopen_model(const file::Section& model, bool for_vector_kernels);

}  // namespace legato
