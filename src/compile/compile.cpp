#include "compile/compile.hpp"

#include "compile/find_state.hpp"
#include "compile/model_blueprint.hpp"
#include "runtime/engine.hpp"

namespace legato {

std::vector<StatePair> Model::find_state() const {
  return within([&] { return source_->name; },
                [&] {
                  source_->require_supported();
                  return find_state_pairs(*this, {});
                });
}

namespace {

Settings settings_of(const Options& options) {
  return {options.device, options.device_options, options.precision, options.weights, options.threads};
}

template <class Use>
auto with_settled_options(const Model& model, const Options& options, const Use& use) {
  require(!options.auto_state || options.state.empty(), "states cannot be both listed and found automatically");
  return within([&] { return model.source()->name; },
                [&] {
                  model.source()->require_supported();
                  Options settled = options;
                  if (options.auto_state) settled.state = find_state_pairs(model, options);
                  return use(settled);
                });
}

}  // namespace

Outputs run_sample(Stream& stream, const Sample& sample, std::size_t number) {
  Cancellation::check();
  std::vector<NamedInput> inputs;
  for (const auto& [name, tensor] : sample) inputs.push_back({name, tensor});
  return within([&] { return fmt::format("sample {}", number); }, [&] { return stream.run(inputs); });
}

Program compile(const Model& model, const Options& options) { return compile(model, options, {}); }

Program compile(const Model& model, const Options& options, const LayerPrecisions& layers) {
  return with_settled_options(model, options, [&](const Options& settled) {
    Settings settings = settings_of(options);
    if (!settings.is_fixed()) settings.layer_precisions = layers;
    const std::shared_ptr<Device> device = settings.open();
    if (settings.is_fixed())
      return Program(
          std::make_shared<const detail::Engine>(fixed_point_blueprint(model, settled, layers), settings, device));
    require(options.samples.empty() && options.fixed == FixedOptions(),
            "samples and the options of fixed point are for the precision 'fixed', not '{}'", options.precision);
    return Program(std::make_shared<const detail::Engine>(
        std::make_shared<ModelBlueprint>(model, settled, device->wants_vector_rules()), settings, device));
  });
}

std::map<std::string, std::string> unsupported_nodes(const Model& model, const Options& options) {
  return with_settled_options(model, options, [&](const Options& settled) {
    auto trace = Tracer(model, settled).probe();
    if (!trace) fail("what it does depends on the inputs' shapes or values; give those in the options");
    trace->graph.prune();
    return objections(*settings_of(options).open(), trace->graph);
  });
}

}  // namespace legato
