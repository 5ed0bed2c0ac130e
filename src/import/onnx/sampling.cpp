// Operators that read images at places that another tensor gives.
#include "import/onnx/call.hpp"
#include "import/onnx/interpolation.hpp"

namespace legato::onnx {
namespace {

using op::RoiPool;

Value* grid_sample(Call& n) {
  const int axes = n[0]->rank() - 2;
  require(axes > 0 && n[1]->rank() == axes + 2 && may_equal(n[1]->dim(-1), axes), "the grid {} does not fit {}",
          n[1]->type, n[0]->type);
  require_float(n[1]->type);
  constexpr std::array kModes{Interpolation::linear, Interpolation::nearest, Interpolation::cubic};
  const Interpolation interpolation{kModes.at(n.opset < 20 ? n.choice("mode", {"bilinear", "nearest", "bicubic"})
                                                           : n.choice("mode", {"linear", "nearest", "cubic"}))};
  const bool aligned = n.flag("align_corners");
  const std::array borders{Border::zeros, Border::edge, aligned ? Border::mirror_at_centre : Border::mirror_at_rim};
  const Border border = borders.at(n.choice("padding_mode", {"zeros", "border", "reflection"}));

  const Shape samples = part(n[1]->shape(), 1, axes + 1);
  Value* grid = n.add(n.reshape(n.widened(n[1]), {n[1]->dim(0), product(samples), axes}), 1.0);
  Values positions;
  for (int axis = 0; axis < axes; ++axis) {  // The grid lists the innermost axis first.
    Value* span = n.scalar(grid->dtype(), n[0]->dim(axis + 2) - (aligned ? 1 : 0));
    positions.push_back(n.mul(n.sub(n.mul(n.pick(grid, 2, axes - 1 - axis), span), aligned ? 0.0 : 1.0), 0.5));
  }
  Value* x = interpolation.mode == Interpolation::nearest ? n[0] : n.as_real(n[0]);
  Value* y = n.cast(sample(n, x, positions, interpolation, border), n[0]->dtype());
  return n.reshape(y, joined(part(y->shape(), 0, 2), samples));
}

Value* affine_grid(Call& n) {
  const Shape size = n.sizes_of(1);
  const int axes = static_cast<int>(size.size()) - 2;
  require(axes > 0 && n[0]->rank() == 3, "the matrices {} do not fit images of shape {}", n[0]->type, size);
  Value* matrices = n.widened(n[0]);
  const DType dtype = matrices->dtype();
  const Shape lengths = part(size, 2, size.size());
  const bool aligned = n.flag("align_corners");

  Values coordinates;
  for (int axis = axes - 1; axis >= 0; --axis) {
    Value* steps = n.add(n.mul(n.iota(lengths[axis], dtype), 2.0), aligned ? 0.0 : 1.0);
    Value* span = n.scalar(dtype, aligned ? max(lengths[axis] - 1, 1) : lengths[axis]);
    coordinates.push_back(n.broadcast(n.along(n.sub(n.div(steps, span), 1.0), axis, axes), lengths));
  }
  coordinates.push_back(n.filled({dtype, lengths}, 1));
  Value* points = n.reshape(n.stack(coordinates, -1), {product(lengths), axes + 1});
  Value* moved = n.cast(n.matmul(points, n.transpose(matrices, {0, 2, 1})), n[0]->dtype());
  return n.reshape(moved, joined(joined({n[0]->dim(0)}, lengths), {axes}));
}

/// The last four columns of the boxes, in pixels: one corner and the opposite one.
Value* scaled_boxes(Call& n, Index columns) {
  require(n[1]->rank() == 2 && may_equal(n[1]->dim(1), columns), "the boxes {} do not have {} columns", n[1]->type,
          columns);
  return n.mul(n.slice(n.widened(n[1]), 1, columns - 4, n[1]->dim(1) + 4 - columns), n.real("spatial_scale", 1));
}

Value* roi_align(Call& n) {
  const bool is_shifted =
      n.opset >= 16 && n.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  Value* boxes = scaled_boxes(n, 4);
  Value* origin = n.slice(boxes, 1, 0, 2);
  Value* size = n.sub(n.slice(boxes, 1, 2, boxes->dim(1) - 2), origin);
  boxes = n.concat(is_shifted ? Values{n.sub(origin, 0.5), size} : Values{origin, n.max(size, 1.0)}, 1);
  require(n[2]->rank() == 1, "the images' numbers {} are not a vector", n[2]->type);
  return n.make(RoiPool{static_cast<RoiPool::Kind>(n.choice("mode", {"avg", "max"})), n.integer("output_height", 1),
                        n.integer("output_width", 1), n.integer("sampling_ratio", 0)},
                {n[0], boxes, n[2]});
}

Value* max_roi_pool(Call& n) {
  const auto bins = n.get<Extents>("pooled_shape");
  require(bins.size() == 2, "the pooled shape {} is not a height and a width", bins);
  Value* boxes = scaled_boxes(n, 5);
  Value* whole = n.unary(op::Unary::floor, n.add(n.unary(op::Unary::abs, boxes), 0.5));
  boxes = n.mul(whole, n.unary(op::Unary::sign, boxes));  // Halves round away from zero.
  Value* origin = n.slice(boxes, 1, 0, 2);
  Value* size = n.max(n.add(n.sub(n.slice(boxes, 1, 2, boxes->dim(1) - 2), origin), 1.0), 1.0);
  return n.make(RoiPool{RoiPool::max_of_pixels, bins[0], bins[1]},
                {n[0], n.concat({origin, size}, 1), n.cast(n.pick(n[1], 1, 0), DType::i64)});
}

}  // namespace

void add_sampling(Table& table) {
  table["GridSample"] = grid_sample;
  table["AffineGrid"] = affine_grid;
  table["RoiAlign"] = roi_align;
  table["MaxRoiPool"] = max_roi_pool;
}

}  // namespace legato::onnx
