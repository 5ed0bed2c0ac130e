// Resizing, one axis at a time, as gathers at computed positions.
#include <cmath>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Unary;

class Resizer {
 public:
  explicit Resizer(Call& call) : n(call) {
    mode_ = static_cast<Mode>(n.choice("mode", {"nearest", "linear", "cubic"}));
    if (n.opset < 11) return;
    mapping_ = static_cast<Mapping>(n.choice("coordinate_transformation_mode",
                                             {"half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"}));
    rounding_ =
        static_cast<Rounding>(n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
    sharpness_ = n.real("cubic_coeff_a", -0.75);
    n.choice("keep_aspect_ratio_policy", {"stretch"});
    n.ignore({"extrapolation_value"});  // It concerns only tf_crop_and_resize.
    require(!n.flag("antialias"), "antialias is not supported");
    require(!n.flag("exclude_outside") || mode_ != cubic, "exclude_outside is not supported");
  }

  Value* by_factor(Value* x, int axis, float factor) {
    require(factor >= 0x1p-16F && factor <= 0x1p16F, "the scale {} is out of range", factor);
    if (factor == 1) return x;
    // A fixed length is scaled in f32, as ONNX Runtime does; an open one by the factor's exact fraction.
    const int shift = 23 - std::ilogb(factor);
    const Dim& length = x->dim(axis);
    const Dim count = length.is_constant()
                          ? Dim(static_cast<Index>(factor * static_cast<float>(length.value())))
                          : floor_div(length * static_cast<Index>(std::ldexp(factor, shift)), Index{1} << shift);
    return resized(x, axis, count, n.scalar(DType::f32, factor), factor == std::floor(factor));
  }

  Value* to_size(Value* x, int axis, const Dim& count) {
    if (count == x->dim(axis)) return x;
    const bool is_multiple = x->dim(axis) != 0 && floor_div(count, x->dim(axis)) * x->dim(axis) == count;
    return resized(x, axis, count, n.div(real(count), real(x->dim(axis))), is_multiple);
  }

 private:
  enum Mode : std::uint8_t { nearest, linear, cubic };
  enum Mapping : std::uint8_t { half_pixel, pytorch_half_pixel, asymmetric, align_corners };
  enum Rounding : std::uint8_t { half_down, half_up, down, up };

  Value* real(const Dim& size) { return n.scalar(DType::f32, size); }

  /// Where each output sample lies in the input.
  Value* positions(const Dim& length, const Dim& count, Value* factor) {
    Value* i = n.cast(n.make(op::Iota{count}), DType::f32);
    if (mapping_ == asymmetric) return n.div(i, factor);
    if (mapping_ == align_corners) return n.div(n.mul(i, real(length - 1)), real(max(count - 1, 1)));
    Value* centres = n.sub(n.div(n.add(i, 0.5), factor), 0.5);
    return mapping_ == half_pixel ? centres : n.mul(centres, real(is_less(1, count)));
  }

  Value* rounded(Value* position) {
    if (rounding_ == half_down) return n.unary(Unary::ceil, n.sub(position, 0.5));
    if (rounding_ == half_up) return n.unary(Unary::floor, n.add(position, 0.5));
    return n.unary(rounding_ == down ? Unary::floor : Unary::ceil, position);
  }

  Value* weight(Value* distance, bool is_near) {
    if (mode_ == linear) return n.sub(1.0, distance);
    const double a = sharpness_;
    Value* result = n.scalar(DType::f32, is_near ? a + 2 : a);
    for (const double coefficient : is_near ? std::array{-a - 3, 0.0, 1.0} : std::array{-5 * a, 8 * a, -4 * a})
      result = n.add(n.mul(result, distance), coefficient);
    return result;
  }

  Value* resized(Value* x, int axis, const Dim& count, Value* factor, bool is_multiple) {
    const Dim length = x->dim(axis);
    const bool repeats = mapping_ == asymmetric ? rounding_ == down : mapping_ != align_corners && rounding_ <= half_up;
    if (mode_ == nearest && is_multiple && repeats) return n.repeat(x, axis, 1, floor_div(count, length));

    Value* position = positions(length, count, factor);
    const auto sample = [&](Value* at) {
      return n.gather(x, n.cast(n.clamp(at, 0.0, real(length - 1)), DType::i64), axis);
    };
    if (mode_ == nearest) return sample(rounded(position));

    require(is_float(x->dtype()), "cannot interpolate {}", x->type);
    const int reach = mode_ == linear ? 1 : 2;
    Value* base = n.unary(Unary::floor, position);
    Value* total = nullptr;
    for (int tap = 1 - reach; tap <= reach; ++tap) {
      Value* at = n.add(base, static_cast<double>(tap));
      Value* share = weight(n.unary(Unary::abs, n.sub(position, at)), tap == 0 || tap == 1);
      Value* term = n.mul(sample(at), n.along(n.cast(share, x->dtype()), axis, x->rank()));
      total = total ? n.add(total, term) : term;
    }
    return total;
  }

  Call& n;
  Mode mode_ = nearest;
  Mapping mapping_ = asymmetric;
  Rounding rounding_ = down;
  float sharpness_ = 0;
};

Value* resize(Call& n) {
  Resizer resizer(n);
  Value* x = n[0];
  const Axes axes = n.axes(n.input_count(), x->rank()).value_or(axis_range(0, x->rank()));
  if (n.has(3)) {
    const Shape sizes = n.sizes_of(3);
    require(sizes.size() == axes.size(), "{} sizes do not fit {} axes", sizes.size(), axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i) x = resizer.to_size(x, axes[i], sizes[i]);
    return x;
  }
  const auto listed = n.find<std::vector<float>>("scales");
  const std::vector<float> scales = listed ? *listed : n.reals_of(n.opset < 11 ? 1 : 2);
  require(scales.size() == axes.size(), "{} scales do not fit {} axes", scales.size(), axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    require(n.opset >= 11 || scales[i] >= 1 || n.text("mode", "nearest") != "nearest",
            "operator set {} does not say how to round when shrinking", n.opset);
    x = resizer.by_factor(x, axes[i], scales[i]);
  }
  return x;
}

}  // namespace

void add_resize(Table& table) {
  table["Resize"] = resize;
  table["Upsample"] = resize;
}

}  // namespace legato::onnx
