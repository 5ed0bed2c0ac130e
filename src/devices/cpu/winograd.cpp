#include "devices/cpu/winograd.hpp"

#include <cmath>

#include "graph/elements.hpp"
#include "plan/memory.hpp"

namespace legato::cpu {
namespace {

/// What each tap adds to each point of each group, as [points, groups, taps].
std::vector<double> tap_matrix(const WinogradForm::Axis& axis, Index taps) {
  std::vector<double> points{0};
  const auto add_pairs = [&](const auto& magnitudes) {
    for (const double magnitude : magnitudes) points.insert(points.end(), {magnitude, -magnitude});
  };
  if (axis.points == 4) add_pairs(winograd_points<4>());
  if (axis.points == 6) add_pairs(winograd_points<6>());
  if (axis.points == 8) add_pairs(winograd_points<8>());

  std::vector<double> matrix(axis.points * axis.groups * taps);
  for (Index tap = 0; tap < taps; ++tap) {
    const Index group = std::min(tap / axis.step, axis.groups - 1);
    const Index power = tap - group * axis.step;
    const auto entry = [&](Index point) -> double& { return matrix[(point * axis.groups + group) * taps + tap]; };
    for (Index j = 0; j < std::ssize(points); ++j) {
      entry(j) = std::pow(points[j], power);
      for (const double other : points) entry(j) /= other == points[j] ? 1 : points[j] - other;
    }
    if (power == axis.points - axis.step) entry(axis.points - 1) = 1;
  }
  return matrix;
}

/// Each plane of the result is a sum of the taps' planes, each times a factor.
LEGATO_VECTORISED void combine_planes(const float* from, Index taps, Index plane,
                                      const std::vector<std::vector<std::pair<Index, double>>>& terms, float* to) {
  constexpr Index kRun = 256;
  constexpr Index kSums = 32;
  std::vector<double> wide(taps * kRun);
  for (Index first = 0; first < plane; first += kRun) {
    const Index count = std::min(kRun, plane - first);
    for (Index tap = 0; tap < taps; ++tap) std::copy_n(from + tap * plane + first, count, &wide[tap * kRun]);
    for (Index number = 0; number < std::ssize(terms); ++number) {
      std::array<float, kRun> rounded;
      for (Index start = 0; start < count; start += kSums) {
        std::array<double, kSums> sums{};
        for (const auto& [tap, factor] : terms[number]) {
#pragma GCC unroll 32
          for (Index i = 0; i < kSums; ++i) sums[i] += factor * wide[tap * kRun + start + i];
        }
#pragma GCC unroll 32
        for (Index i = 0; i < kSums; ++i) rounded[start + i] = static_cast<float>(sums[i]);
      }
      std::copy_n(rounded.begin(), count, to + number * plane + first);
    }
  }
}

}  // namespace

std::array<op::Window, 2> two_windows(const op::Windowed& conv) {
  return {conv.windows.size() > 1 ? conv.windows.front() : op::Window{.count = 1}, conv.windows.back()};
}

Tensor WinogradForm::transformed(const Tensor& weights) const {
  const Index outputs = weights.shape()[0];
  const Index inputs = weights.shape()[1];
  const Index width = weights.shape().back();
  const Index height = weights.size() / (outputs * inputs * width);
  const Index taps = height * width;
  const Tensor by_tap = strided_copy(weights, {taps, inputs, outputs}, {1, taps, inputs * taps});
  const std::vector<double> down = tap_matrix(axes[0], height);
  const std::vector<double> across = tap_matrix(axes[1], width);
  std::vector<std::vector<std::pair<Index, double>>> terms;
  for_each_index(Extents{axes[0].points, axes[1].points, axes[0].groups, axes[1].groups}, [&](const Extents& at) {
    auto& own = terms.emplace_back();
    for (Index tap = 0; tap < taps; ++tap) {
      const double factor = down[(at[0] * axes[0].groups + at[2]) * height + tap / width] *
                            across[(at[1] * axes[1].groups + at[3]) * width + tap % width];
      if (factor != 0) own.emplace_back(tap, factor);
    }
  });
  Tensor result = uninitialised(DType::f32, {points(), groups(), inputs, outputs});
  combine_planes(by_tap.as<float>().data(), taps, inputs * outputs, terms, result.as<float>().data());
  return result;
}

std::vector<WinogradForm> winograd_forms(const Node& node) {
  const auto* conv = op_as<op::Conv>(node.op);
  if (!conv || conv->groups > 1 || conv->windows.size() > 2) return {};
  const auto [down, across] = two_windows(*conv);
  if (down.stride > 1 || across.stride > 1) return {};

  std::vector<WinogradForm> forms;
  if (down.size == 3 && across.size == 3) forms = {{{{{6, 4}, {6, 4}}}}, {{{{4, 2}, {4, 2}}}}};
  if (across.size == 3) forms.push_back({{{{1, 1, down.size}, {6, 4}}}});
  if (across.size > 3) forms.push_back({{{{1, 1, down.size}, {8, 4, (across.size + 2) / 4}}}});
  return forms;
}

std::optional<WinogradForm> choose_winograd_form(const Machine& machine, const Node& node, Index all_weights) {
  const std::vector<WinogradForm> forms = winograd_forms(node);
  // The transforms multiply the rounding error, which only 16 significant bits can spare.
  if (machine.narrowest() > Arithmetic::int16) return {};
  if (machine.algorithms == Machine::plain || machine.keeps_weights_small || forms.empty()) return {};
  const auto* conv = op_as<op::Conv>(node.op);
  const std::array windows = two_windows(*conv);
  const Index outputs = node.inputs[1]->dim(0).value();
  const Index inputs = node.inputs[1]->dim(1).value();

  // Where a size is open: maps shrink as their channels grow, and sequences are long.
  const Index guess = windows[0].size > 1 ? std::clamp<Index>(3584 / std::max(inputs, outputs), 7, 112) : 256;
  const auto likely = [](const Dim& size, Index otherwise) { return size.is_constant() ? size.value() : otherwise; };
  const std::array counts{likely(windows[0].count, guess),
                          likely(windows[1].count, std::max(guess, 8 * windows[1].dilation))};
  const Index batch = likely(product(part(node.outputs[0].shape(), 1, conv->channel_axis(node.outputs[0].rank()))), 1);
  const auto cost_of_products = [&](Index matrices, Index rows, Index depth, Index runs) {
    const Arithmetic chosen = machine.arithmetic_for(depth, outputs, runs);
    const double arithmetic =
        static_cast<double>(matrices * batch * rows) * machine.cost_of_row(depth, outputs, chosen, runs);
    const Index bytes = matrices * depth * outputs * bytes_of_weight(chosen);
    const double waiting = static_cast<double>(bytes) * machine.cost_of_byte(all_weights + bytes);
    return Machine::overlapped(arithmetic, waiting);
  };

  std::optional<WinogradForm> best;
  double lowest = machine.algorithms == Machine::eager
                      ? INFINITY
                      : 0.9 * cost_of_products(1, counts[0] * counts[1], windows[0].size * windows[1].size * inputs,
                                               windows[0].size * (windows[1].dilation > 1 ? windows[1].size : 1));
  for (const WinogradForm& form : forms) {
    constexpr double kPerElement = 8;
    constexpr double kPerPoint = 100;
    Index tiles = 1;
    Index input_tiles = 1;
    for (std::size_t i = 0; i < 2; ++i) {
      const Index own = form.axes.at(i).tiles_for(counts.at(i), windows.at(i).dilation);
      tiles *= own;
      input_tiles *= own + (form.axes.at(i).groups - 1) * windows.at(i).dilation;
    }
    const auto transform = [&](Index count, Index channels) {
      return static_cast<double>(batch * count * form.points()) *
                 (kPerElement * static_cast<double>(round_up(channels, machine.kernels.lanes)) + kPerPoint) +
             Machine::kStep;
    };
    const double cost = cost_of_products(form.points(), tiles, form.groups() * inputs, form.groups()) +
                        transform(input_tiles, inputs) + transform(tiles, outputs) +
                        2000.0 * static_cast<double>(form.points());
    if (cost < lowest) std::tie(lowest, best) = std::pair(cost, form);
  }
  return best;
}

}  // namespace legato::cpu
