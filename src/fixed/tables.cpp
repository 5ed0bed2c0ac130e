#include "fixed/tables.hpp"

#include "embedded/legato_arithmetic.h"

namespace legato::fixed {
namespace {

/// What a result is taken as if it is too large or no number, so that it saturates and is counted.
constexpr double kOutOfRange = 40'000;
/// In steps. Rounding the result takes half of one.
constexpr double kLeastTolerance = 0.8;

using Segment = std::array<std::int32_t, LEGATO_SEGMENT_WORDS>;

/// The chord, moved to the middle of its errors.
std::optional<Segment> fit(std::span<const double> wanted, Index first, double tolerance) {
  constexpr double kSlopeUnit = 1 << LEGATO_SLOPE_BITS;
  const double chord = (wanted.back() - wanted.front()) / std::max(static_cast<double>(wanted.size()) - 1, 1.0);
  const double slope = std::round(std::clamp<double>(chord, -INT16_MAX, INT16_MAX) * kSlopeUnit);
  double low = INFINITY;
  double high = -INFINITY;
  for (double along = 0; const double y : wanted) {
    const double rest = y - along++ * slope / kSlopeUnit;
    low = std::min(low, rest);
    high = std::max(high, rest);
  }
  if ((high - low) / 2 + 0.51 > tolerance) return {};
  return Segment{static_cast<std::int32_t>(first + INT16_MIN),
                 static_cast<std::int32_t>(std::lround((low + high) / 2 * (1 << LEGATO_BIAS_BITS))),
                 static_cast<std::int32_t>(slope)};
}

/// Each segment is about as long as it can be. Nothing, if that takes too many.
std::optional<Tensor> cover(std::span<const double> wanted, double tolerance, Index most) {
  std::vector<std::int32_t> words;
  Index count = 0;
  for (Index first = 0, length = 1; first < std::ssize(wanted); first += std::exchange(length, 1)) {
    if (++count > most) return {};
    const auto fits = [&](Index longer) {
      return first + longer <= std::ssize(wanted) && fit(wanted.subspan(first, longer), first, tolerance);
    };
    while (fits(2 * length)) length *= 2;
    for (Index more = length / 2; more > 0; more /= 2) length += fits(length + more) ? more : 0;
    std::ranges::copy(fit(wanted.subspan(first, length), first, tolerance).value(), std::back_inserter(words));
  }
  return Tensor::of(words, {count, LEGATO_SEGMENT_WORDS});
}

}  // namespace

std::optional<Plateaus> plateaus_of(const Layer& layer) {
  constexpr int kPerOctave = 8;
  constexpr double kLastStart = 64;
  std::vector<double> points;
  for (int i = 14 * kPerOctave; i >= -8 * kPerOctave; --i)
    points.insert(points.end(), {std::exp2(1.0 * i / kPerOctave), -std::exp2(1.0 * i / kPerOctave)});
  const std::vector<double> results = layer.function_at(points);
  if (!std::ranges::all_of(results, [](double y) { return std::isfinite(y); })) return {};
  const double largest = std::abs(std::ranges::max(results, {}, [](double y) { return std::abs(y); }));
  std::size_t level = 0;
  while (level < results.size() && std::abs(results[level] - results[level % 2]) <= 1e-5 * largest) ++level;
  const double start = points[std::max<std::size_t>(level / 2, 1) * 2 - 2];
  return start <= kLastStart && largest > 0 ? std::optional(Plateaus{start, largest}) : std::nullopt;
}

Table design_table(const Layer& layer, double input_scale, double scale, const FixedOptions& options) {
  std::vector<double> points;
  for (int x = INT16_MIN; x <= INT16_MAX; ++x) points.push_back(x / input_scale);
  std::vector<double> wanted = layer.function_at(points);
  double low = INT16_MAX;
  double high = INT16_MIN;
  for (double& y : wanted) {
    y = std::isnan(y) ? -kOutOfRange : std::clamp(y * scale, -kOutOfRange, kOutOfRange);
    if (std::round(y) == INT16_MAX + 1) y = INT16_MAX;  // A sigmoid's 1 is no saturation.
    if (std::abs(y) <= -INT16_MIN) std::tie(low, high) = std::pair(std::min(low, y), std::max(high, y));
  }
  // A function that is mostly straight, such as a leaky ReLU or an ELU, is followed to the last step.
  constexpr int kFewLines = 32;
  auto segments = cover(wanted, kLeastTolerance, std::min(options.table_segments, kFewLines));
  if (!segments)
    segments = cover(wanted, std::max(options.table_error * (high - low), kLeastTolerance), options.table_segments);
  require(
      segments.has_value(),
      "a table within {:g} of its range takes more than {} segments; allow more segments, or a larger error for tables",
      options.table_error, options.table_segments);
  const auto [least, most] = std::ranges::minmax(wanted);
  return {segments.value(),
          {{static_cast<std::int32_t>(std::lround(least)), static_cast<std::int32_t>(std::lround(most))}}};
}

}  // namespace legato::fixed
