#include "graph/ops/detection.hpp"

#include <cmath>

#include "graph/elements.hpp"
#include "graph/ops/movement.hpp"

namespace legato::op {
namespace {

constexpr Index kMaxSamples = 1 << 14;

/// Intersection over union. It is in f32, so that a ratio can be exactly equal to a threshold.
float overlap(std::span<const float> a, std::span<const float> b) {
  float intersection = 1;
  for (const int axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    intersection *= std::max(std::min(a_high, b_high) - std::max(a_low, b_low), 0.0F);
  }
  const auto area = [](std::span<const float> box) { return std::abs((box[2] - box[0]) * (box[3] - box[1])); };
  return intersection > 0 ? intersection / (area(a) + area(b) - intersection) : 0;
}

struct Tap {
  Index pixel;
  double weight;
};
using Taps = std::vector<Tap>;

/// The pixels that a bin touches, along an axis of `length`.
Taps pixels_in(double start, double size, Index length) {
  Taps taps;
  for (Index i = 0; i < length; ++i)
    if (static_cast<double>(i + 1) > start && static_cast<double>(i) < start + size) taps.push_back({i, 1});
  return taps;
}

/// Both neighbours of each of a bin's samples. A sample that is a pixel or more outside is zero.
Taps samples_in(double start, double size, Index length, const RoiPool& op) {
  const double count = op.samples > 0 ? static_cast<double>(op.samples) : std::ceil(size);
  require(std::isnan(count) || count <= kMaxSamples, "a bin would take {} samples along one axis", count);
  const double share = op.kind == RoiPool::mean_of_samples ? 1 / count : 1;
  const auto end = static_cast<double>(length);
  Taps taps;
  bool reaches_outside = false;
  for (int i = 0; i < count && length > 0; ++i) {
    const double position = start + (i + 0.5) * size / count;
    if (position >= -1 && position <= end) {
      double pixel = 0;
      const double fraction = std::modf(std::clamp(position, 0.0, end - 1), &pixel);
      taps.push_back({static_cast<Index>(pixel), (1 - fraction) * share});
      taps.push_back({std::min(static_cast<Index>(pixel) + 1, length - 1), fraction * share});
    } else if (!std::exchange(reaches_outside, true)) {
      taps.push_back({0, 0});
    }
  }
  return taps;
}

std::vector<Taps> bins_along(double start, double size, Index bins, Index length, const RoiPool& op) {
  // Bins are measured in f32, as in the frameworks: their edges are rounded to whole pixels.
  const float step = static_cast<float>(size) / static_cast<float>(bins);
  std::vector<Taps> result;
  for (Index i = 0; i < bins; ++i) {
    const double low = step * static_cast<float>(i);
    const double high = step * static_cast<float>(i + 1);
    result.push_back(op.kind == RoiPool::max_of_pixels ? pixels_in(start + low, high - low, length)
                                                       : samples_in(start + low, step, length, op));
  }
  return result;
}

double pooled(std::span<const double> plane, Index width, const Taps& rows, const Taps& columns, bool sums) {
  double result = sums || rows.empty() || columns.empty() ? 0 : -std::numeric_limits<double>::infinity();
  for (const Tap& row : rows) {
    for (const Tap& column : columns) {
      const double value = row.weight * column.weight * plane[row.pixel * width + column.pixel];
      result = sums ? result + value : std::max(result, value);
    }
  }
  return result;
}

}  // namespace

Type NonMaxSuppression::infer(Types inputs) const {
  const Type& lists = inputs[candidates];
  Shape batch = inputs[threshold].shape;
  require(lists.rank() == std::ssize(batch) + 2 && unify(batch, part(lists.shape, 0, batch.size())),
          "the candidates {} do not fit the thresholds {}", lists, inputs[threshold]);
  Shape expected = joined(batch, {lists.shape.back(), 4});
  require(unify(expected, inputs[boxes].shape), "the boxes have the shape {}, not {}", inputs[boxes].shape, expected);
  return {DType::i64, joined(batch, {lists.shape[batch.size()], limit})};
}

Tensor NonMaxSuppression::evaluate(Tensors inputs, const Extents& shape) {
  const Elements<float> corners(inputs[boxes]);
  const Elements<Index> lists(inputs[candidates]);
  const Elements<float> thresholds(inputs[threshold]);
  const Index count = inputs[candidates].shape().back();
  Elements<Index> y(shape);
  std::ranges::fill(y, -1);
  for (Index list = 0; list * shape.back() < y.size(); ++list) {
    const Index image = list / shape[shape.size() - 2];
    const auto box = [&](Index i) { return std::span(corners).subspan((image * count + i) * 4, 4); };
    Extents kept;
    for (const Index next : std::span(lists).subspan(list * count, count)) {
      if (next < 0 || std::ssize(kept) == shape.back()) continue;
      const auto candidate = box(checked_position(next, count));
      if (std::ranges::none_of(kept, [&](Index i) { return overlap(box(i), candidate) > thresholds[image]; }))
        kept.push_back(next);
    }
    std::ranges::copy(kept, &y[list * shape.back()]);
  }
  return y.tensor();
}

Type RoiPool::infer(Types inputs) const {
  const Type& x = inputs[images];
  require_float(x);
  require(height > 0 && width > 0 && samples >= 0, "cannot pool into {} by {} bins of {} samples", height, width,
          samples);
  const int batch = inputs[owners].rank() - 1;
  require(batch >= 0 && x.rank() == batch + 4, "{} is not a batch of images", x);
  Shape expected = joined(inputs[owners].shape, {4});
  require(unify(expected, inputs[boxes].shape), "the boxes have the shape {}, not {}", inputs[boxes].shape, expected);
  return {x.dtype, joined(inputs[owners].shape, {x.shape[batch + 1], height, width})};
}

Tensor RoiPool::evaluate(Tensors inputs, const Extents& shape) const {
  const Elements<double> x(inputs[images]);
  const Elements<double> box(inputs[boxes]);
  const Elements<Index> owner(inputs[owners]);
  const auto sizes = std::span(inputs[images].shape()).last<4>();
  const Index area = sizes[2] * sizes[3];
  Elements<double> y(shape);
  auto next = y.begin();
  for (Index r = 0; r < owner.size(); ++r) {
    const Index image = r / inputs[owners].shape().back() * sizes[0] + checked_position(owner[r], sizes[0]);
    const auto rows = bins_along(box[4 * r + 1], box[4 * r + 3], height, sizes[2], *this);
    const auto columns = bins_along(box[4 * r], box[4 * r + 2], width, sizes[3], *this);
    for (Index channel = 0; channel < sizes[1]; ++channel) {
      const auto plane = std::span(x).subspan((image * sizes[1] + channel) * area, area);
      for (const Taps& row : rows)
        for (const Taps& column : columns) *next++ = pooled(plane, sizes[3], row, column, kind == mean_of_samples);
    }
  }
  return y.tensor();
}

}  // namespace legato::op
