#include "compile/calibration.hpp"

#include <random>

#include "compile/compile.hpp"
#include "compile/difference.hpp"
#include "compile/one_graph.hpp"
#include "graph/builder.hpp"
#include "graph/elements.hpp"
#include "runtime/engine.hpp"

namespace legato {
namespace {

constexpr std::size_t kMadeUpSteps = 64;

/// All at one end for the first few, since noise alone would cancel out in sums. `period` is how long each end lasts.
Tensor spanning(const Extents& shape, double low, double high, std::size_t number, std::size_t period,
                std::mt19937& random) {
  Elements<double> values(shape);
  for (double& value : values)
    value = number < 4 ? (number / period % 2 == 0 ? high : low) : low + (high - low) * std::ldexp(random(), -32);
  return values.tensor();
}

void clip(Stream& stream, const Calibration::Ranges& ranges) {
  for (const auto& [name, range] : ranges) {
    Tensor state = stream.state(name);
    for (float& x : state.as<float>()) x = std::clamp(x, static_cast<float>(-range), static_cast<float>(range));
    stream.set_state(name, state);
  }
}

}  // namespace

std::vector<Sample> made_up_samples(std::span<const Port> inputs, const FixedOptions& options) {
  std::vector<Sample> samples(kMadeUpSteps);
  std::mt19937 random;
  for (const Port& input : inputs) {
    const auto scale = options.input_scales.find(input.name);
    require(!is_float(input.dtype) || scale != options.input_scales.end(),
            "fixed point needs samples, or else a scale for input '{}'", input.name);
    const auto shape = fixed_shape(input);
    require(shape.has_value(), "input '{}' is {}; give its shape, or samples", input.name, to_string(input));
    const double high = is_float(input.dtype)      ? INT16_MAX / scale->second
                        : input.dtype == DType::u8 ? UINT8_MAX
                        : input.dtype == DType::i8 ? INT8_MAX
                                                   : INT16_MAX;
    for (std::size_t i = 0; i < samples.size(); ++i)
      samples[i][input.name] =
          spanning(shape.value(), input.dtype == DType::u8 ? 0 : -high, high, i, 1, random).cast(input.dtype);
  }
  return samples;
}

Calibration::Calibration(const Outline& outline, const std::vector<Assumptions::Guard>& guards, const Graph& graph,
                         const std::vector<fixed::Layer>& layers)
    : demands(graph.value_count()) {
  Graph watching = graph.copy();
  Values copies;
  for (Node* node : watching.nodes())
    for (Value& output : node->outputs) copies.push_back(&output);
  Builder b(watching);
  Values peaks{b.filled({DType::f32, {1}}, 0)};
  for (const fixed::Layer& layer : layers) {
    Value* x = b.cast(copies[layer.result->id], DType::f32);
    peaks.push_back(b.reshape(b.reduce(op::Reduce::max, b.unary(op::Unary::abs, x), axis_range(0, x->rank())), {1}));
    watched_.push_back(layer.result);
  }
  if (graph.next_states.empty()) watching.outputs.clear();
  watching.outputs.push_back(b.concat(peaks, 0));
  watching.prune();
  watching.compute_constants();

  Outline own = outline;
  own.ports.outputs.resize(watching.outputs.size());
  // With the kernels that every machine of its kind has, so that the scales do not depend on which this is.
  const Settings settings{"cpu", {{"target", cpu_targets().back()}, {"algorithms", "plain"}}, "f32", "f32"};
  program_.emplace(std::make_shared<const detail::Engine>(std::make_shared<OneGraph>(own, guards, std::move(watching)),
                                                          settings, settings.open()));
}

Outputs Calibration::step(Stream& stream, std::span<const Sample> samples, std::size_t number) {
  Outputs outputs = run_sample(stream, samples[number], number);
  const Tensor& peaks = outputs[outputs.size() - 1];
  for (std::size_t i = 0; i < watched_.size(); ++i) {
    const double peak = peaks.as<float>()[i + 1];
    require(peak < INFINITY, "sample {}: {} reaches {}", number, watched_[i]->node->name, peak);
    double& largest = demands[watched_[i]->id].largest;
    largest = std::max(largest, peak);
  }
  return outputs;
}

void Calibration::run(std::span<const Sample> samples, const Ranges& ranges) {
  std::ranges::fill(demands, fixed::Demand());
  states.clear();
  answers_.clear();
  Stream stream = program_.value().stream();
  for (std::size_t i = 0; i < samples.size(); ++i) {
    answers_.push_back(step(stream, samples, i));
    clip(stream, ranges);
    for (const std::string& name : stream.states()) {
      Extent& own = states[name];
      for (const double x : Elements<double>(stream.state(name)))
        std::tie(own.low, own.high) = std::pair(std::min(own.low, x), std::max(own.high, x));
      if (2 * i < samples.size()) own.early = own.largest();
    }
  }
}

double Calibration::harm_of(std::span<const Sample> samples, const Ranges& ranges) const {
  Stream stream = program_.value().stream();
  std::vector<Difference> differences(answers_.front().size() - 1);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const Outputs outputs = run_sample(stream, samples[i], i);
    clip(stream, ranges);
    for (std::size_t k = 0; k < differences.size(); ++k) differences[k].add(outputs[k], answers_[i][k]);
  }
  return differences.empty() ? INFINITY : std::ranges::max(differences, {}, &Difference::relative).relative();
}

void Calibration::stir(std::span<const Sample> samples, const Ranges& ranges) {
  std::mt19937 random(1);
  for (std::size_t i = 0; i < kMadeUpSteps; ++i) {
    Stream stream = program_.value().stream();
    step(stream, samples, i % samples.size());  // It settles the states' open axes.
    for (const auto& [name, range] : ranges)
      stream.set_state(name, spanning(stream.state(name).shape(), -range, range, i, 2, random).cast(DType::f32));
    step(stream, samples, i % samples.size());
  }
}

}  // namespace legato
