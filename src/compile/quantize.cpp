// Each layer is narrowed alone to see what it adds to the error. All then start narrow, and those that add the most for
// the least gain are widened, until the whole is measured to be within the budget.
#include <legato/quantize.hpp>

#include "compile/compile.hpp"
#include "compile/difference.hpp"
#include "graph/elements.hpp"
#include "runtime/engine.hpp"

namespace legato {
namespace {

constexpr std::size_t kDriftSteps = 4096;
constexpr std::size_t kDriftParts = 8;
/// A layer's own error is taken on about so many multiply-adds at most.
constexpr double kTrialWork = 2e10;
/// Of the budget, for inputs that are worse than the samples.
constexpr double kUsedShare = 0.85;

/// Some calls of one stream, and what a program gave for them.
class Exam {
 public:
  Exam(const Program& trusted, std::span<const Sample> samples, std::size_t first, std::size_t steps)
      : samples_(samples), first_(first) {
    Stream stream = trusted.stream();
    while (answers_.size() < steps) answers_.push_back(step(stream, answers_.size()));
  }

  /// An error on NaN or on nothing but zeros says nothing of other inputs.
  void require_telling() const {
    bool has_signal = false;
    for (std::size_t i = 0; i < answers_.size(); ++i) {
      for (const auto& [name, tensor] : answers_[i]) {
        for (const double value : Elements<double>(tensor)) {
          require(!std::isnan(value), "sample {}: output '{}' holds NaN", first_ + i, name);
          has_signal = has_signal || value != 0;
        }
      }
    }
    require(has_signal, "the samples give nothing but zeros, on which no error can be measured");
  }

  /// In so many consecutive parts.
  std::vector<double> errors(const Program& program, std::size_t parts) const {
    std::vector<std::vector<Difference>> differences(parts, std::vector<Difference>(program.outputs().size()));
    Stream stream = program.stream();
    for (std::size_t i = 0; i < answers_.size(); ++i) {
      const Outputs outputs = step(stream, i);
      for (std::size_t k = 0; k < outputs.size(); ++k)
        differences[i * parts / answers_.size()][k].add(outputs[k], answers_[i][k]);
    }
    std::vector<double> errors(parts);
    for (std::size_t i = 0; i < parts; ++i)
      for (const Difference& output : differences[i]) errors[i] = std::max(errors[i], output.relative());
    return errors;
  }
  double error(const Program& program) const { return errors(program, 1)[0]; }

 private:
  Outputs step(Stream& stream, std::size_t i) const {
    return run_sample(stream, samples_[i % samples_.size()], first_ + i % samples_.size());
  }

  std::span<const Sample> samples_;
  std::size_t first_;
  std::vector<Outputs> answers_;
};

/// By node and in running order. They are counted and not timed, so that the same samples always give the same program.
std::vector<std::pair<std::string, double>> costs_of(const Program& program, std::span<const Sample> samples) {
  static const std::map<std::string, double> kRates{
      {"crossed product", 0.75}, {"int16 product", 0.5}, {"int8 product", 0.25}};
  constexpr std::size_t kMostSteps = 16;
  const Profiler profiler;
  Stream stream = program.stream();
  const std::size_t steps = std::min(samples.size(), program.engine().state_count() > 0 ? kMostSteps : 1);
  for (std::size_t i = 0; i < steps; ++i) run_sample(stream, samples[i], i);
  profiler.stop();
  std::vector<std::pair<std::string, double>> costs;
  for (const StepProfile& step : profiler.steps()) {
    auto own = std::ranges::find(costs, step.node, [](const auto& entry) { return entry.first; });
    if (own == costs.end()) own = costs.insert(own, {step.node, 0});
    own->second += (step.multiply_adds * (kRates.contains(step.kernel) ? kRates.at(step.kernel) : 1) + step.bytes) /
                   static_cast<double>(steps);
  }
  return costs;
}

class Search {
 public:
  Search(const Model& model, const Options& options, double max_error, const Progress& progress)
      : model_(model),
        options_(options),
        max_error_(max_error),
        progress_(progress),
        is_fixed_(options.precision == "fixed"),
        ranked_on_(std::span(options.samples).first(std::max<std::size_t>(options.samples.size() * 3 / 4, 1))),
        held_out_(std::span(options.samples).subspan(ranked_on_.size())),
        ladder_(is_fixed_ ? std::vector<std::string>{"int16", "int8"}
                          : std::vector<std::string>{"f32", "int16", "int8"}) {
    options_.samples.clear();
    Options reals = options_;
    reals.precision = reals.weights = "f32";
    if (is_fixed_) reals.fixed = {};
    const Program trusted = compile(model, reals);
    if (is_fixed_) options_.samples.assign(ranked_on_.begin(), ranked_on_.end());
    exams_.emplace_back(trusted, ranked_on_, 0, ranked_on_.size()).require_telling();
    if (!held_out_.empty()) exams_.emplace_back(trusted, held_out_, ranked_on_.size(), held_out_.size());
    const std::vector<StateSizing>& states = trusted.engine().outline().sizings;
    if (!held_out_.empty() && !states.empty() &&
        std::ranges::all_of(states, [](const StateSizing& state) { return state.growing.empty(); }))
      exams_.emplace_back(trusted, held_out_, ranked_on_.size(),
                          report_.drift_steps = static_cast<Index>(std::max(kDriftSteps, held_out_.size())));
  }

  Quantized run() {
    rank(find_layers());
    std::size_t low = 0;
    std::size_t high = widenings_.size();
    total_ = done_ + static_cast<int>(std::bit_width(high)) + 1;
    while (low < high) {
      const std::size_t middle = low == 0 && high == widenings_.size() ? 0 : (low + high) / 2;
      if (exams_[0].error(trial(after(middle))) <= kUsedShare * max_error_) high = middle;
      else low = middle + 1;
    }
    // What was held out has no say in the order, but can ask for more of it.
    for (std::size_t more = 1;; high = std::min(high + std::exchange(more, 2 * more), widenings_.size())) {
      const LayerPrecisions chosen = after(high);
      const double worst = examine(trial(chosen), chosen);
      if (worst <= max_error_) return finish(chosen);
      require(high < widenings_.size(), "the error is {:.2g} even with every layer in {}, and the budget is {:g}",
              worst, ladder_[0], max_error_);
    }
  }

 private:
  struct Rung {
    std::string precision;
    double cost, error = 0;
  };
  struct Layer {
    std::string name;
    std::vector<Rung> rungs;  ///< From the widest. Each is cheaper than the one before.
  };

  Program trial(const LayerPrecisions& layers) {
    if (progress_) progress_(done_, total_ = std::max(total_, done_ + 1));
    ++done_;
    return compile(model_, options_, layers);
  }

  /// Returns what a call costs.
  double find_layers() {
    double whole = 0;
    for (const std::string& precision : ladder_) {
      Options uniform = options_;
      if (is_fixed_) uniform.fixed.weight_bits = precision == "int8" ? 8 : 16;
      else uniform.precision = precision;
      for (const auto& [name, cost] : costs_of(compile(model_, uniform, {}), ranked_on_)) {
        const auto layer = std::ranges::find(layers_, name, &Layer::name);
        if (precision == ladder_[0]) {
          layers_.push_back({name, {{precision, cost}}});
          whole += cost;
        } else if (layer != layers_.end() && cost < 0.9 * layer->rungs.back().cost) {
          layer->rungs.push_back({precision, cost});
          ++total_;
        }
      }
    }
    std::erase_if(layers_, [](const Layer& layer) { return layer.rungs.size() == 1; });
    return whole;
  }

  void rank(double cost_of_call) {
    const auto steps = static_cast<std::size_t>(
        std::clamp<double>(kTrialWork / (cost_of_call + 1), 1, static_cast<double>(ranked_on_.size())));
    const Exam exam(trial({}), ranked_on_, 0, steps);
    for (Layer& layer : layers_)
      for (Rung& rung : std::span(layer.rungs).subspan(1))
        rung.error = exam.error(trial({{layer.name, rung.precision}}));

    std::vector<Layer> left = layers_;
    const auto worth = [](const Layer& layer) {
      const Rung& narrow = layer.rungs.back();
      const Rung& wide = layer.rungs[layer.rungs.size() - 2];
      return std::isfinite(narrow.error)
                 ? (narrow.error * narrow.error - wide.error * wide.error) / (wide.cost - narrow.cost)
                 : INFINITY;
    };
    while (!left.empty()) {
      const auto best = std::ranges::max_element(left, {}, worth);
      best->rungs.pop_back();
      widenings_.emplace_back(best->name, best->rungs.back().precision);
      if (best->rungs.size() == 1) left.erase(best);
    }
  }

  LayerPrecisions after(std::size_t widenings) const {
    LayerPrecisions chosen;
    for (const Layer& layer : layers_) chosen[layer.name] = layer.rungs.back().precision;
    for (const auto& [name, precision] : std::span(widenings_).first(widenings)) chosen[name] = precision;
    return chosen;
  }

  /// Fills in the report, and returns its largest error.
  double examine(const Program& program, const LayerPrecisions& chosen) {
    if (exams_.size() > 1) report_.held_out_error = exams_[1].error(program);
    std::map<std::string, Index> saturations = program.saturations();
    report_.error = exams_[0].error(program);
    if (exams_.size() > 2) report_.drift = exams_[2].errors(program, kDriftParts);
    report_.layers.clear();
    for (const Layer& layer : layers_) {
      QuantizationReport::Layer& own = report_.layers.emplace_back(
          QuantizationReport::Layer{layer.name, chosen.at(layer.name), {}, saturations[layer.name]});
      for (const Rung& rung : std::span(layer.rungs).subspan(1)) own.errors[rung.precision] = rung.error;
      saturations.erase(layer.name);
    }
    for (const auto& [name, count] : saturations) report_.layers.push_back({name, ladder_[0], {}, count});
    return std::ranges::max(joined({report_.error, report_.held_out_error.value_or(0)}, report_.drift));
  }

  Quantized finish(const LayerPrecisions& chosen) const {
    if (progress_) progress_(done_, done_);
    return {compile(model_, options_, chosen), report_};
  }

  const Model& model_;
  Options options_;
  double max_error_;
  const Progress& progress_;
  bool is_fixed_;
  std::span<const Sample> ranked_on_, held_out_;
  std::vector<std::string> ladder_;
  QuantizationReport report_;
  std::vector<Exam> exams_;  // On those two, and on a long stream.
  std::vector<Layer> layers_;
  std::vector<std::pair<std::string, std::string>> widenings_;
  int done_ = 0, total_ = 8;
};

}  // namespace

Quantized quantize(const Model& model, const Options& options, double max_error, const Progress& progress) {
  require(max_error > 0 && max_error < INFINITY, "the error budget must be positive and finite, not {}", max_error);
  require(!options.samples.empty(), "quantizing needs samples");
  require(options.device == "cpu", "quantizing is for the device 'cpu', not '{}'", options.device);
  require(options.precision == "f32" || options.precision == "fixed",
          "quantizing chooses the precisions, so it takes none but 'fixed', not '{}'", options.precision);
  require(options.fixed.weight_bits == FixedOptions().weight_bits, "quantizing chooses the weights' bits");
  return Search(model, options, max_error, progress).run();
}

std::string to_string(const QuantizationReport& report) {
  std::string text = "precision  in int16   in int8  saturated  layer\n";
  for (const QuantizationReport::Layer& layer : report.layers) {
    const auto error = [&](const char* precision) {
      return layer.errors.contains(precision) ? fmt::format("{:.1e}", layer.errors.at(precision)) : "-";
    };
    text += fmt::format("{:9} {:>9} {:>9} {:10}  {}\n", layer.precision, error("int16"), error("int8"),
                        layer.saturations, layer.name);
  }
  if (report.layers.empty()) text = "No layer is cheaper in a narrower precision.\n";
  text += fmt::format("Relative error on the samples: {:.1e}\n", report.error);
  if (report.held_out_error) text += fmt::format("On those that were held out: {:.1e}\n", *report.held_out_error);
  if (!report.drift.empty())
    text +=
        fmt::format("Over {} steps of those, part by part: {:.1e}\n", report.drift_steps, fmt::join(report.drift, " "));
  return text;
}

}  // namespace legato
