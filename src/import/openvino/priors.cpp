// The boxes that single-shot detectors start from: [2, cells * boxes * 4], corners first and variances second.
#include <cmath>

#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

/// Boxes around the centre of a cell, in pixels.
struct Outlines {
  std::vector<float> corners;

  void add(float width, float height, float x = 0, float y = 0) {
    corners.insert(corners.end(), {x - width / 2, y - height / 2, x + width / 2, y + height / 2});
  }
  void add_with_ratio(float size, float ratio, float x = 0, float y = 0) {
    add(size * std::sqrt(ratio), size / std::sqrt(ratio), x, y);
  }
  Value* tensor(Builder& b) const { return b.reshape(real_list(b, corners), {std::ssize(corners) / 4, 4}); }
};

/// Cells over an image.
class Grid {
 public:
  explicit Grid(Call& call) : n(call), cells_(n.sizes_of(0)), pixels_(n.sizes_of(1)) {
    require(cells_.size() == 2 && pixels_.size() == 2, "{} and {} are not both a height and a width", cells_, pixels_);
    for (const char* attribute : {"img_h", "img_w", "img_size"})
      require(n.real(attribute, 0) == 0, "the image's size must come from the second input, not from {}", attribute);
  }

  Value* image_height() const { return n.scalar(DType::f32, pixels_[0]); }
  Value* even_step(int axis) const {
    return n.div(n.scalar(DType::f32, pixels_[axis]), n.scalar(DType::f32, cells_[axis]));
  }

  /// The outlines in each cell, as fractions of the image: [rows, columns, boxes, 4].
  Value* boxes(Value* outlines, Value* step_y, Value* step_x, float offset) const {
    const auto centres = [&](int axis, Value* step) {
      return n.broadcast(n.along(n.mul(n.add(n.iota(cells_[axis], DType::f32), offset), step), axis, 3),
                         joined(cells_, {1}));
    };
    Value* x = centres(1, step_x);
    Value* y = centres(0, step_y);
    Value* extent = n.cast(n.sizes({pixels_[1], pixels_[0], pixels_[1], pixels_[0]}), DType::f32);
    return n.div(n.add(n.stack({x, y, x, y}, 3), outlines), extent);
  }

 private:
  Call& n;
  Shape cells_, pixels_;
};

Value* with_variances(Call& n, Value* boxes, bool clips) {
  std::vector<float> variances = reals(n, "variance");
  if (variances.empty()) variances = {0.1F};
  require(variances.size() == 1 || variances.size() == 4, "there are {} variances, not 1 or 4", variances.size());
  if (clips) boxes = n.clamp(boxes, 0.0, 1.0);
  return n.stack({n.flattened(boxes), n.flattened(n.broadcast(real_list(n, variances), boxes->shape()))}, 0);
}

/// Each once, without the square.
std::vector<float> aspect_ratios(Call& n) {
  const bool flips = n.flag("flip");
  std::vector<float> ratios{1};
  for (const float ratio : reals(n, "aspect_ratio")) {
    if (std::ranges::any_of(ratios, [&](float known) { return std::abs(known - ratio) < 1e-6F; })) continue;
    ratios.push_back(ratio);
    if (flips) ratios.push_back(1 / ratio);
  }
  return part(ratios, 1, ratios.size());
}

/// Boxes of fixed sizes, each repeated on a small grid of whole pixels.
Outlines dense_outlines(Call& n) {
  constexpr float kMaxDensity = 256;
  const std::vector<float> sizes = reals(n, "fixed_size");
  const std::vector<float> densities = reals(n, "density");
  require(sizes.size() == densities.size(), "{} fixed sizes have {} densities", sizes.size(), densities.size());
  std::vector<float> ratios = reals(n, "fixed_ratio");
  if (ratios.empty()) ratios = joined({1.0F}, aspect_ratios(n));
  Outlines outlines;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    require(densities[i] >= 1 && densities[i] <= kMaxDensity, "the density {} is out of range", densities[i]);
    const auto density = static_cast<int>(densities[i]);
    const float spacing = std::floor(sizes[i] / static_cast<float>(density));
    const auto place = [&](int step) { return (static_cast<float>(step) + 0.5F) * spacing - sizes[i] / 2; };
    for (const float ratio : ratios)
      for (int cell = 0; cell < density * density; ++cell)
        outlines.add_with_ratio(sizes[i], ratio, place(cell % density), place(cell / density));
  }
  return outlines;
}

Outlines centred_outlines(Call& n, bool scales_all) {
  const std::vector<float> smallest = reals(n, "min_size");
  const std::vector<float> largest = reals(n, "max_size");
  const std::vector<float> ratios = aspect_ratios(n);
  const bool squares_first = n.flag("min_max_aspect_ratios_order", true);
  Outlines outlines;
  for (std::size_t i = 0; i < smallest.size(); ++i) {
    const auto add_larger_square = [&] {
      if (scales_all && i < largest.size()) outlines.add_with_ratio(std::sqrt(smallest[i] * largest[i]), 1);
    };
    outlines.add_with_ratio(smallest[i], 1);
    if (squares_first) add_larger_square();
    if (scales_all || i + 1 == smallest.size())
      for (const float ratio : ratios) outlines.add_with_ratio(smallest[scales_all ? i : 0], ratio);
    if (!squares_first) add_larger_square();
  }
  return outlines;
}

Value* prior_box(Call& n) {
  const Grid grid(n);
  const float step = n.real("step", 0);
  for (const char* attribute : {"step_h", "step_w"})
    require(n.real(attribute, 0) == 0 || n.real(attribute, 0) == step, "{} cannot differ from step", attribute);
  // MXNet's form gives sizes and the step as fractions of the image's height, except in legacy files.
  const bool scales_all = n.flag("scale_all_sizes", true);
  Value* unit = n.flag("in_pixels") || scales_all ? n.scalar(DType::f32, 1.0) : grid.image_height();
  const auto step_along = [&](int axis) {
    if (step == 0) return grid.even_step(axis);
    return step == -1 && !scales_all ? grid.even_step(0) : n.mul(unit, step);
  };
  const float offset = n.real("offset", 0);
  const auto boxes = [&](Value* outlines) {
    return grid.boxes(outlines, step_along(0), step_along(1), step == 0 ? 0.5F : offset);
  };
  constexpr float kFar = std::numeric_limits<float>::infinity();
  Value* dense =
      n.clamp(boxes(dense_outlines(n).tensor(n)), real_list(n, {0, 0, -kFar, -kFar}), real_list(n, {kFar, kFar, 1, 1}));
  Value* centred = boxes(n.mul(centred_outlines(n, scales_all).tensor(n), unit));
  return with_variances(n, n.concat({dense, centred}, 2), n.flag("clip"));
}

Value* clustered_prior_box(Call& n) {
  n.ignore({"flip"});  // Caffe's layer has it, but only for aspect ratios.
  const Grid grid(n);
  const std::vector<float> widths = reals(n, "width");
  const std::vector<float> heights = reals(n, "height");
  require(widths.size() == heights.size(), "there are {} widths but {} heights", widths.size(), heights.size());
  Outlines outlines;
  for (std::size_t i = 0; i < widths.size(); ++i) outlines.add(widths[i], heights[i]);

  std::array steps{n.real("step_h", 0), n.real("step_w", 0)};
  std::ranges::replace(steps, 0.0F, n.real("step", 0));
  const auto step_along = [&](int axis) {
    return steps[0] == 0 && steps[1] == 0 ? grid.even_step(axis) : n.scalar(DType::f32, double{steps.at(axis)});
  };
  return with_variances(n, grid.boxes(outlines.tensor(n), step_along(0), step_along(1), n.real("offset", 0)),
                        n.flag("clip", true));
}

}  // namespace

void add_priors(Table& table) {
  table["openvino.PriorBox"] = prior_box;
  table["openvino.PriorBoxClustered"] = clustered_prior_box;
}

}  // namespace legato::openvino
