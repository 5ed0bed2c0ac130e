#include "import/onnx/interpolation.hpp"

namespace legato::onnx {
namespace {

using op::Binary;
using op::Unary;

/// One of the elements that each sample is made of.
struct Tap {
  Value* index;
  Value* is_inside;
  Value* weight;
};

Value* polynomial(Builder& b, Value* x, std::initializer_list<double> highest_first) {
  Value* result = nullptr;
  for (const double coefficient : highest_first)
    result = result ? b.add(b.mul(result, x), coefficient) : b.scalar(x->dtype(), coefficient);
  return result;
}

Value* brought_inside(Builder& b, Value* at, const Dim& length, Border border) {
  if (border == Border::zeros) return at;
  if (border == Border::edge) return b.clamp(at, 0.0, b.scalar(at->dtype(), length - 1));
  const bool at_rim = border == Border::mirror_at_rim;
  const double margin = at_rim ? 0.5 : 0;
  Value* period = b.scalar(at->dtype(), max((at_rim ? length : length - 1) * 2, 1));
  Value* phase = b.binary(Binary::remainder, b.unary(Unary::abs, b.add(at, margin)), period);
  return b.sub(b.min(phase, b.sub(period, phase)), margin);
}

std::vector<Tap> taps_along(Builder& b, Value* position, const Dim& length, const Interpolation& interpolation,
                            Border border) {
  const auto tap = [&](Value* at, Value* weight) {
    at = brought_inside(b, at, length, border);
    Value* is_inside = b.min(b.less(-1.0, at), b.less(at, b.scalar(at->dtype(), length)));  // NaN is not.
    return Tap{b.cast(b.select(is_inside, at, 0.0), DType::i64), is_inside, weight};
  };
  if (interpolation.mode == Interpolation::nearest)
    return {tap(b.unary(Unary::round, position), b.scalar(position->dtype(), 1.0))};

  Value* base = b.unary(Unary::floor, position);
  Value* fraction = b.sub(position, base);
  std::vector<Tap> taps;
  for (int step = 1 - interpolation.reach(); step <= interpolation.reach(); ++step)
    taps.push_back(tap(b.add(base, static_cast<double>(step)),
                       interpolation.weight(b, b.sub(fraction, static_cast<double>(step)))));
  return taps;
}

}  // namespace

Value* Interpolation::weight(Builder& b, Value* offset) const {
  Value* distance = b.unary(Unary::abs, offset);
  if (mode == linear) return b.max(b.sub(1.0, distance), 0.0);
  const double a = sharpness;
  Value* far = b.select(b.less(distance, 2.0), polynomial(b, distance, {a, -5 * a, 8 * a, -4 * a}), 0.0);
  return b.select(b.less(1.0, distance), far, polynomial(b, distance, {a + 2, -a - 3, 0, 1}));
}

Value* sample(Builder& b, Value* x, const Values& positions, const Interpolation& interpolation, Border border) {
  constexpr std::size_t kMaxTaps = 256;
  const int channels = x->rank() - static_cast<int>(positions.size()) - 1;
  const Shape lengths = part(x->shape(), channels + 1, x->rank());
  std::vector<Tap> taps = taps_along(b, positions[0], lengths[0], interpolation, border);
  for (std::size_t axis = 1; axis < positions.size(); ++axis) {
    const std::vector<Tap> inner = taps_along(b, positions[axis], lengths[axis], interpolation, border);
    require(taps.size() * inner.size() <= kMaxTaps, "cannot interpolate along {} axes at once", positions.size());
    for (const Tap& outer : std::exchange(taps, {})) {
      Value* row = b.mul(outer.index, b.scalar(DType::i64, lengths[axis]));
      for (const Tap& tap : inner)
        taps.push_back({b.add(row, tap.index), b.min(outer.is_inside, tap.is_inside), b.mul(outer.weight, tap.weight)});
    }
  }

  Value* flat = b.reshape(x, joined(part(x->shape(), 0, channels + 1), {product(lengths)}));
  Value* total = nullptr;
  for (const Tap& tap : taps) {
    Value* term = b.make(op::Gather(channels + 1, channels), {flat, tap.index});
    if (interpolation.mode != Interpolation::nearest)
      term = b.mul(term, b.insert_axis(b.cast(tap.weight, x->dtype()), channels));
    term = b.select(b.insert_axis(tap.is_inside, channels), term, 0.0);
    total = total ? b.add(total, term) : term;
  }
  return total;
}

}  // namespace legato::onnx
