// Resizing, one axis at a time, as gathers at computed positions.
#include <cmath>

#include "import/onnx/call.hpp"
#include "import/onnx/interpolation.hpp"

namespace legato::onnx {
namespace {

using op::Unary;

/// What becomes of one axis.
struct Target {
  int axis;
  Dim count;
  Value* factor;
  bool is_whole;  ///< Whether the factor is known to be a whole number.
};

class Resizer {
 public:
  explicit Resizer(Call& call) : n(call) {
    kernel_.mode = static_cast<Interpolation::Mode>(n.choice("mode", {"nearest", "linear", "cubic"}));
    if (n.opset < 11) return;
    mapping_ = static_cast<Mapping>(n.choice("coordinate_transformation_mode",
                                             {"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric",
                                              "tf_half_pixel_for_nn", "align_corners", "tf_crop_and_resize"}));
    rounding_ =
        static_cast<Rounding>(n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    kernel_.sharpness = n.real("cubic_coeff_a", -0.75);
    fill_ = n.real("extrapolation_value", 0);
    antialiases_ = n.flag("antialias");
    excludes_outside_ = n.flag("exclude_outside");
  }

  Value* resize(const std::vector<Target>& targets) {
    const DType dtype = n[0]->dtype();
    Value* x = kernel_.mode == Interpolation::nearest ? n[0] : n.as_real(n[0]);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      Value* crop =
          mapping_ == cropped ? n.pick(n.reshape(n[1], {2, std::ssize(targets)}), 1, static_cast<Index>(i)) : nullptr;
      x = resized(x, targets[i], crop);
    }
    if (is_float(dtype) || x->dtype() == dtype) return n.cast(x, dtype);
    const bool is_signed = dtype <= DType::i64;
    const double end = std::ldexp(1, static_cast<int>(8 * size_of(dtype)) - (is_signed ? 1 : 0));
    return n.cast(n.clamp(n.unary(Unary::round, x), is_signed ? -end : 0, std::floor(std::nextafter(end, 0))), dtype);
  }

 private:
  enum Mapping : std::uint8_t { half_pixel, pytorch, symmetric, asymmetric, tensorflow, align_corners, cropped };
  enum Rounding : std::uint8_t { half_down, half_up, down, up };

  Value* real(const Dim& size) { return n.scalar(DType::f32, size); }

  /// Where each output sample lies in the input.
  Value* positions(const Dim& length, const Target& target, Value* crop) {
    const Dim& count = target.count;
    Value* i = n.iota(count, DType::f32);
    if (mapping_ == asymmetric) return n.div(i, target.factor);
    if (mapping_ == tensorflow) return n.div(n.add(i, 0.5), target.factor);
    const auto spread = [&](Value* steps) { return n.div(n.mul(steps, real(length - 1)), real(max(count - 1, 1))); };
    if (mapping_ == align_corners) return spread(i);
    if (mapping_ == cropped) {
      Value* start = n.cast(n.pick(crop, 0, 0), DType::f32);
      Value* extent = n.sub(n.cast(n.pick(crop, 0, 1), DType::f32), start);
      Value* steps = n.add(i, n.mul(real(is_less(count, 2)), 0.5));  // A lone sample lies in the middle.
      return n.add(n.mul(start, real(length - 1)), spread(n.mul(steps, extent)));
    }
    Value* centres = n.sub(n.div(n.add(i, 0.5), target.factor), 0.5);
    if (mapping_ == symmetric)
      return n.add(centres, n.mul(n.sub(real(length), n.div(real(count), target.factor)), 0.5));
    return mapping_ == half_pixel ? centres : n.mul(centres, real(is_less(1, count)));
  }

  Value* rounded(Value* position) {
    if (rounding_ == half_down) return n.unary(Unary::ceil, n.sub(position, 0.5));
    if (rounding_ == half_up) return n.unary(Unary::floor, n.add(position, 0.5));
    return n.unary(rounding_ == down ? Unary::floor : Unary::ceil, position);
  }

  Value* limited(Value* at, const Dim& length) { return n.clamp(at, 0.0, real(length - 1)); }
  Value* elements(Value* x, int axis, Value* at) {
    return n.gather(x, n.cast(limited(at, x->dim(axis)), DType::i64), axis);
  }

  Value* interpolated(Value* x, const Target& target, Value* position) {
    const int axis = target.axis;
    const Dim length = x->dim(axis);
    // To shrink without aliasing, the kernel is stretched by the same factor.
    const Dim reach = (antialiases_ ? max(ceil_div(length, max(target.count, 1)), 1) : 1) * kernel_.reach();
    Value* steps = n.insert_axis(n.sub(n.iota(reach * 2, DType::f32), real(reach - 1)), 1);
    Value* at = n.add(n.unary(Unary::floor, position), steps);
    Value* offset = n.sub(position, at);
    Value* weights = kernel_.weight(n, antialiases_ ? n.mul(offset, n.min(target.factor, 1.0)) : offset);
    if (excludes_outside_) weights = n.select(n.equal(limited(at, length), at), weights, 0.0);
    if (excludes_outside_ || antialiases_) weights = n.div(weights, n.reduce(op::Reduce::sum, weights, {0}));
    weights = n.reshape(n.cast(weights, x->dtype()), joined(weights->shape(), Shape(x->rank() - axis - 1, 1)));

    if (antialiases_)
      return n.remove_axis(n.reduce(op::Reduce::sum, n.mul(elements(x, axis, at), weights), {axis}), axis);
    Value* total = nullptr;
    for (Index tap = 0; tap < reach.value() * 2; ++tap) {
      Value* term = n.mul(elements(x, axis, n.pick(at, 0, tap)), n.pick(weights, 0, tap));
      total = total ? n.add(total, term) : term;
    }
    return total;
  }

  Value* resized(Value* x, const Target& target, Value* crop) {
    const Dim length = x->dim(target.axis);
    if (target.is_whole && target.count == length && crop == nullptr) return x;
    const bool is_nearest = kernel_.mode == Interpolation::nearest;
    const bool repeats = mapping_ <= symmetric ? rounding_ <= half_up : mapping_ <= tensorflow && rounding_ == down;
    if (is_nearest && target.is_whole && repeats) return n.repeat(x, target.axis, 1, floor_div(target.count, length));

    Value* position = positions(length, target, crop);
    Value* y = is_nearest ? elements(x, target.axis, rounded(position)) : interpolated(x, target, position);
    if (crop == nullptr) return y;
    return n.select(n.along(n.equal(limited(position, length), position), target.axis, y->rank()), y, fill_);
  }

  Call& n;
  Interpolation kernel_;
  Mapping mapping_ = asymmetric;
  Rounding rounding_ = down;
  double fill_ = 0;
  bool antialiases_ = false, excludes_outside_ = false;
};

Target scaled(Call& n, int axis, float factor) {
  require(factor >= 0x1p-16F && factor <= 0x1p16F, "the scale {} is out of range", factor);
  require(n.opset >= 11 || factor >= 1 || n.text("mode", "nearest") != "nearest",
          "operator set {} does not say how to round when shrinking", n.opset);
  // A fixed length is scaled in f32, as ONNX Runtime does; an open one by the factor's exact fraction.
  const int shift = 23 - std::ilogb(factor);
  const Dim& length = n[0]->dim(axis);
  Dim count = floor_div(length * static_cast<Index>(std::ldexp(factor, shift)), Index{1} << shift);
  if (length.is_constant() && factor != 1) count = static_cast<Index>(factor * static_cast<float>(length.value()));
  return {axis, count, n.scalar(DType::f32, factor), factor == std::floor(factor)};
}

Target sized(Call& n, int axis, const Dim& count) {
  const Dim& length = n[0]->dim(axis);
  return {axis, count, n.div(n.scalar(DType::f32, count), n.scalar(DType::f32, length)),
          count == length || (length != 0 && floor_div(count, length) * length == count)};
}

/// Gives all axes the smallest or the largest of their factors.
std::vector<Target> in_proportion(Call& n, const std::vector<Target>& asked, bool smallest) {
  std::vector<Target> result;
  for (const Target& own : asked) {
    Target& target = result.emplace_back(Target{own.axis, own.count, own.factor, false});
    for (const Target& other : asked) {
      const Dim& other_length = n[0]->dim(other.axis);
      const Dim count = floor_div(n[0]->dim(own.axis) * other.count * 2 + other_length, other_length * 2);
      target.count = smallest ? min(target.count, count) : max(target.count, count);
      target.factor = smallest ? n.min(target.factor, other.factor) : n.max(target.factor, other.factor);
    }
  }
  return result;
}

std::vector<Target> targets(Call& n) {
  enum Policy : std::uint8_t { stretch, not_larger, not_smaller };
  const std::size_t policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const Axes axes = n.axes(n.input_count(), n[0]->rank()).value_or(axis_range(0, n[0]->rank()));
  std::vector<Target> result;
  if (n.has(3) && n[3]->shape() != Shape{0}) {
    const Shape sizes = n.sizes_of(3);
    require(sizes.size() == axes.size(), "{} sizes do not fit {} axes", sizes.size(), axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) result.push_back(sized(n, axes[i], sizes[i]));
    return policy == stretch ? result : in_proportion(n, result, policy == not_larger);
  }
  const auto listed = n.find<std::vector<float>>("scales");
  const std::vector<float> scales = listed ? *listed : n.reals_of(n.opset < 11 ? 1 : 2);
  require(scales.size() == axes.size(), "{} scales do not fit {} axes", scales.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) result.push_back(scaled(n, axes[i], scales[i]));
  return result;
}

}  // namespace

void add_resize(Table& table) {
  table["Resize"] = table["Upsample"] = [](Call& n) { return Resizer(n).resize(targets(n)); };
}

}  // namespace legato::onnx
