// The three revisions of Interpolate, all as ONNX's Resize.
#include <cmath>

#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

enum Mode : std::uint8_t { nearest, linear, linear_onnx, cubic, bilinear_pillow, bicubic_pillow };

/// What becomes of each of some axes: a scale if there are scales, and otherwise a size.
struct Targets {
  Extents axes;
  Shape sizes;
  std::vector<float> scales;
};

Value* padded(Call& n) {
  const auto amounts = [&](std::string_view attribute) {
    Extents values = n.find<Extents>(attribute).value_or(Extents());
    values.resize(n[0]->rank());
    return values;
  };
  return via(n, "Pad", {n[0], integer_list(n, joined(amounts("pads_begin"), amounts("pads_end")))});
}

Targets targets_of(Call& n) {
  Targets targets;
  const std::size_t axes_input = n.opset < 11 ? 3 : 2;
  if (n.opset < 4) targets.axes = n.get<Extents>("axes");
  else if (n.has(axes_input)) targets.axes = n.integers_of(axes_input);
  else std::ranges::copy(axis_range(0, n[0]->rank()), std::back_inserter(targets.axes));
  for (Index& axis : targets.axes) axis = absolute_axis(axis, n[0]->rank());

  if (n.choice("shape_calculation_mode", {"sizes", "scales"}) == 0) targets.sizes = n.sizes_of(1);
  else targets.scales = n.reals_of(axes_input - 1);
  require(targets.sizes.size() + targets.scales.size() == targets.axes.size(), "{} sizes or scales do not fit {} axes",
          targets.sizes.size() + targets.scales.size(), targets.axes.size());
  return targets;
}

/// A product just short of a whole number counts as that number here, so such a scale is raised until it gets there.
float reaching(float scale, const Dim& length) {
  constexpr float kSlack = 1e-6F;
  if (!length.is_constant() || scale == std::floor(scale)) return scale;
  const auto count = [&](float factor) { return std::floor(factor * static_cast<float>(length.value())); };
  return count(scale) == count(scale + kSlack) ? scale : scale + kSlack;
}

Attributes resize_attributes(Call& n, Mode mode) {
  const bool is_pillow = mode >= bilinear_pillow;
  const bool antialiases = (n.flag("antialias") && mode == linear) || is_pillow;
  std::string mapping = n.text("coordinate_transformation_mode", "half_pixel");
  if (n.opset < 4) mapping = n.flag("align_corners", true) ? "align_corners" : "asymmetric";
  constexpr std::array kNames{"nearest", "linear", "linear", "cubic", "linear", "cubic"};
  return {{"mode", kNames.at(mode)},
          {"coordinate_transformation_mode", is_pillow ? "half_pixel" : mapping},
          {"cubic_coeff_a", n.real("cube_coeff", -0.75)},
          {"antialias", Index{antialiases}},
          {"exclude_outside", Index{antialiases}}};
}

Value* interpolate(Call& n) {
  const auto mode = static_cast<Mode>(
      n.choice("mode", {"nearest", "linear", "linear_onnx", "cubic", "bilinear_pillow", "bicubic_pillow"}));
  Attributes attributes = resize_attributes(n, mode);
  const std::string rounding = n.text("nearest_mode", n.opset < 4 ? "simple" : "round_prefer_floor");
  Targets targets = targets_of(n);
  Value* x = padded(n);
  for (std::size_t i = 0; i < targets.scales.size(); ++i)
    targets.scales[i] = reaching(targets.scales[i], x->shape()[targets.axes[i]]);

  const auto resized = [&](std::size_t first, std::size_t last, const std::string& how) {
    attributes["axes"] = part(targets.axes, first, last);
    attributes["nearest_mode"] = how;
    if (targets.scales.empty())
      return via(n, "Resize", {x, nullptr, nullptr, n.sizes(part(targets.sizes, first, last))}, attributes);
    return via(n, "Resize", {x, nullptr, real_list(n, part(targets.scales, first, last))}, attributes);
  };
  if (rounding != "simple" || mode != nearest)
    return resized(0, targets.axes.size(), rounding == "simple" ? "floor" : rounding);
  for (std::size_t i = 0; i < targets.axes.size(); ++i) {
    const bool grows = targets.scales.empty() ? n.holds(1 - is_less(targets.sizes[i], x->shape()[targets.axes[i]]))
                                              : targets.scales[i] >= 1;
    x = resized(i, i + 1, grows ? "floor" : "ceil");
  }
  return x;
}

Value* grid_sample(Call& n) {
  constexpr std::array kModes{"linear", "cubic", "nearest"};
  return via(n, "GridSample", {n[0], n[1]},
             {{"mode", kModes.at(n.choice("mode", {"bilinear", "bicubic", "nearest"}))},
              {"padding_mode", n.text("padding_mode", "zeros")},
              {"align_corners", passed_flag(n, "align_corners")}});
}

}  // namespace

void add_resize(Table& table) {
  table["openvino.Interpolate"] = interpolate;
  table["openvino.GridSample"] = grid_sample;
}

}  // namespace legato::openvino
