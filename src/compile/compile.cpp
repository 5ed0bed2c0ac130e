#include "compile/compile.hpp"

#include "compile/difference.hpp"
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

/// Sixteen bits cannot hold every model, such as one that joins values of very different sizes.
void require_fair_copy(const Program& fixed, const Model& model, Options options) {
  constexpr double kMostError = 0.1;
  constexpr std::size_t kMostSamples = 256;
  const std::vector<Sample> samples = std::exchange(options.samples, {});
  options.precision = "f32";
  Stream narrow = fixed.stream();
  Stream exact = compile(model, options).stream();
  std::vector<Difference> differences(fixed.outputs().size());
  for (std::size_t i = 0; i < std::min(samples.size(), kMostSamples); ++i) {
    const Outputs actual = run_sample(narrow, samples[i], i);
    const Outputs expected = run_sample(exact, samples[i], i);
    for (std::size_t k = 0; k < actual.size(); ++k) differences[k].add(actual[k], expected[k]);
  }
  for (std::size_t k = 0; k < differences.size(); ++k) {
    require(differences[k].relative() <= kMostError,
            "in fixed point, output '{}' has a relative error of {:.2g} on the samples; quantizing with a budget can "
            "allow that",
            fixed.outputs()[k].name, differences[k].relative());
  }
}

Program program_for(const Model& model, const Options& options, const LayerPrecisions& layers, bool is_checked) {
  return with_settled_options(model, options, [&](const Options& settled) {
    Settings settings = settings_of(options);
    if (!settings.is_fixed()) settings.layer_precisions = layers;
    const std::shared_ptr<Device> device = settings.open();
    if (settings.is_fixed()) {
      const auto program = [&, blueprint = fixed_point_blueprint(model, settled, layers)] {
        return Program(std::make_shared<const detail::Engine>(blueprint, settings, device));
      };
      // On a copy, so that its saturations are not counted.
      if (is_checked && !options.samples.empty()) require_fair_copy(program(), model, options);
      return program();
    }
    require(options.samples.empty() && options.fixed == FixedOptions(),
            "samples and the options of fixed point are for the precision 'fixed', not '{}'", options.precision);
    return Program(std::make_shared<const detail::Engine>(
        std::make_shared<ModelBlueprint>(model, settled, device->wants_vector_rules()), settings, device));
  });
}

}  // namespace

Outputs run_sample(Stream& stream, const Sample& sample, std::size_t number) {
  Cancellation::check();
  std::vector<NamedInput> inputs;
  for (const auto& [name, tensor] : sample) inputs.push_back({name, tensor});
  return within([&] { return fmt::format("sample {}", number); }, [&] { return stream.run(inputs); });
}

Program compile(const Model& model, const Options& options) {
  return program_for(model, options, {}, options.fixed == FixedOptions());
}

Program compile(const Model& model, const Options& options, const LayerPrecisions& layers) {
  return program_for(model, options, layers, false);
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
