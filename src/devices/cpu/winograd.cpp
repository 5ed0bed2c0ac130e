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

std::vector<WinogradForm> forms_for(Index height, Index width) {
  std::vector<WinogradForm> forms;
  if (height == 3 && width == 3) forms = {{{{{6, 4}, {6, 4}}}}, {{{{4, 2}, {4, 2}}}}};
  if (width == 3) forms.push_back({{{{1, 1, height}, {6, 4}}}});
  if (width > 3) forms.push_back({{{{1, 1, height}, {8, 4, (width + 2) / 4}}}});
  return forms;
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
  const Index plane = inputs * outputs;
  Elements<float> by_tap(Extents{height * width, inputs, outputs});
  copy_elements(DType::f32, Extents{height * width, inputs, outputs}, weights.data(),
                Extents{1, height * width, inputs * height * width}, reinterpret_cast<std::byte*>(&by_tap[0]),
                Extents{plane, outputs, 1});

  const std::vector<double> down = tap_matrix(axes[0], height);
  const std::vector<double> across = tap_matrix(axes[1], width);
  Elements<float> result(Extents{points(), groups(), inputs, outputs});
  std::vector<double> sums(plane);
  float* next = &result[0];
  for_each_index(Extents{axes[0].points, axes[1].points, axes[0].groups, axes[1].groups}, [&](const Extents& at) {
    std::ranges::fill(sums, 0);
    for (Index tap = 0; tap < height * width; ++tap) {
      const double factor = down[(at[0] * axes[0].groups + at[2]) * height + tap / width] *
                            across[(at[1] * axes[1].groups + at[3]) * width + tap % width];
      const float* own = &by_tap[tap * plane];
      for (Index i = 0; factor != 0 && i < plane; ++i) sums[i] += factor * own[i];
    }
    next = std::ranges::transform(sums, next, [](double sum) { return static_cast<float>(sum); }).out;
  });
  return result.tensor();
}

std::optional<WinogradForm> choose_winograd_form(const Machine& machine, const Node& node, Index all_weights) {
  const auto* conv = op_as<op::Conv>(node.op);
  if (machine.algorithms == Machine::plain || !conv || conv->groups > 1 || conv->windows.size() > 2) return {};
  const std::array windows = two_windows(*conv);
  if (windows[0].stride > 1 || windows[1].stride > 1) return {};
  const Index outputs = node.inputs[1]->dim(0).value();
  const Index inputs = node.inputs[1]->dim(1).value();

  // Where a size is open: maps shrink as their channels grow, and sequences are long.
  const Index guess = windows[0].size > 1 ? std::clamp<Index>(3584 / std::max(inputs, outputs), 7, 112) : 256;
  const auto likely = [](const Dim& size, Index otherwise) { return size.is_constant() ? size.value() : otherwise; };
  const std::array counts{likely(windows[0].count, guess),
                          likely(windows[1].count, std::max(guess, 8 * windows[1].dilation))};
  const Index batch = likely(product(part(node.outputs[0].shape(), 1, conv->channel_axis(node.outputs[0].rank()))), 1);
  const auto cost_of_products = [&](Index matrices, Index rows, Index depth) {
    const double arithmetic = static_cast<double>(matrices * batch * rows) *
                              machine.cost_of_row(depth, outputs, machine.should_cross(depth, outputs));
    const Index bytes = matrices * depth * outputs * Index{sizeof(float)};
    const double waiting = static_cast<double>(bytes) * machine.cost_of_byte(all_weights + bytes);
    return Machine::overlapped(arithmetic, waiting);
  };

  std::optional<WinogradForm> best;
  double lowest = machine.algorithms == Machine::eager
                      ? INFINITY
                      : 0.9 * cost_of_products(1, counts[0] * counts[1], windows[0].size * windows[1].size * inputs);
  for (const WinogradForm& form : forms_for(windows[0].size, windows[1].size)) {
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
    const double cost = cost_of_products(form.points(), tiles, form.groups() * inputs) +
                        transform(input_tiles, inputs) + transform(tiles, outputs) +
                        2000.0 * static_cast<double>(form.points());
    if (cost < lowest) std::tie(lowest, best) = std::pair(cost, form);
  }
  return best;
}

}  // namespace legato::cpu
