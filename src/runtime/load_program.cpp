#include "file/codec.hpp"
#include "file/container.hpp"
#include "plan/memory.hpp"
#include "runtime/engine.hpp"
#include "runtime/saved_program.hpp"

namespace legato {
namespace {

class FileBlueprint final : public Blueprint {
 public:
  /// `model` is null if the routes are all that there are.
  FileBlueprint(SavedGraphs graphs, std::optional<file::Section> smaller,
                std::function<std::shared_ptr<Blueprint>()> model)
      : routes_(std::move(graphs.routes)),
        finish_(std::move(graphs.finish)),
        smaller_(std::move(smaller)),
        reopen_(std::move(model)) {
    outline = std::move(graphs.outline);
  }

  std::optional<Route> take_first_route() override {
    if (routes_.empty() || (!outline.timeline && !outline.has_one_route)) return {};
    return without_stages(routes_.front());
  }

  Route route_for(Symbols& symbols) const override {
    const Route* route = find(symbols);
    return route ? without_stages(*route) : model().route_for(symbols);
  }

  std::vector<StageDraft> stages_for(Symbols& symbols) const override {
    const Route* route = find(symbols);
    if (route == nullptr) return model().stages_for(symbols);
    if (!outline.sizings.empty()) return route->stages;
    const auto inputs = static_cast<int>(outline.ports.inputs.size());
    return {{route->draft, axis_range(0, inputs), axis_range(inputs, inputs + route->draft.outputs)},
            {Draft(Graph())},
            {Draft(Graph())}};
  }

  Draft finish() const override { return finish_.value(); }

  std::shared_ptr<Blueprint> smaller_batches() const override {
    require(smaller_.has_value(), "it takes no smaller batches");
    auto graphs = file::decode<SavedGraphs>(*smaller_);
    require(graphs.outline.sizings.empty() && graphs.outline.ports.inputs.size() == outline.ports.inputs.size() &&
                graphs.outline.ports.outputs.size() == outline.ports.outputs.size(),
            "its smaller batches have other ports");
    std::function<std::shared_ptr<Blueprint>()> model;
    if (reopen_) model = [whole = reopen_] { return whole()->smaller_batches(); };
    return std::make_shared<FileBlueprint>(std::move(graphs), std::nullopt, std::move(model));
  }

  bool list_routes(const std::function<void(Route)>& visit) const override {
    std::ranges::for_each(routes_, visit);
    return !reopen_;
  }

  file::Section save_model(file::Heap& heap) const override { return model().save_model(heap); }

 private:
  static Route without_stages(const Route& route) { return {route.guards, route.refusal, route.draft}; }

  const Route* find(Symbols& symbols) const {
    const auto found = std::ranges::find_if(routes_, [&](const Route& route) { return passes(route.guards, symbols); });
    return found == routes_.end() ? nullptr : &*found;
  }

  const Blueprint& model() const {
    const std::scoped_lock lock(mutex_);
    require(reopen_ != nullptr, "the compiled file has no graph for this call");
    if (!model_) model_ = reopen_();
    return *model_;
  }

  std::vector<Route> routes_;
  std::optional<Draft> finish_;
  std::optional<file::Section> smaller_;
  std::function<std::shared_ptr<Blueprint>()> reopen_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Blueprint> model_;
};

Settings with_changes(Settings settings, const LoadOptions& options) {
  if (options.device && options.device != settings.device) {
    settings.device = *options.device;
    settings.device_options.clear();
    settings.layer_precisions.clear();
    if (!settings.is_fixed()) settings.precision = "f32";
  }
  for (const auto& [name, value] : options.device_options) settings.device_options[name] = value;
  settings.threads = options.threads.value_or(settings.threads);
  return settings;
}

Program program_in(const std::shared_ptr<file::Image>& image, const LoadOptions& options) {
  auto saved =
      file::decode<SavedProgram>(within([&] { return image->name; }, [&] { return file::checked_index(image); }));
  const Settings settings = with_changes(saved.settings, options);
  const std::shared_ptr<Device> device = settings.open();
  image->is_tuned =
      settings.device == saved.settings.device && saved.kernels == kernels_name() && device->adopt(saved.tuning);
  std::function<std::shared_ptr<Blueprint>()> model;
  if (saved.model) model = std::bind_front(reopen_model, *saved.model, device->wants_vector_rules());
  const auto blueprint =
      std::make_shared<FileBlueprint>(std::move(saved.graphs), saved.smaller_batches, std::move(model));
  return Program(std::make_shared<const detail::Engine>(blueprint, settings, device));
}

Program program_in(std::shared_ptr<std::byte> bytes, Index size, const LoadOptions& options) {
  return program_in(std::make_shared<file::Image>(file::Image{std::move(bytes), size, "the program"}), options);
}

}  // namespace

Program load_program(const std::filesystem::path& path, const LoadOptions& options) {
  return program_in(within([&] { return path.string(); }, [&] { return file::map(path); }), options);
}

Program load_program(std::span<const std::byte> bytes, const LoadOptions& options) {
  const auto copy = std::make_shared<AlignedBytes>(std::ssize(bytes));
  std::ranges::copy(bytes, copy->data());
  return program_in({copy, copy->data()}, copy->size(), options);
}

Program load_program_in_place(std::span<const std::byte> bytes, const LoadOptions& options) {
  require(reinterpret_cast<std::uintptr_t>(bytes.data()) % file::kLine == 0,
          "the program's bytes must start at a multiple of {}", file::kLine);
  return program_in({std::shared_ptr<void>(), const_cast<std::byte*>(bytes.data())}, std::ssize(bytes), options);
}

}  // namespace legato
