// Layers that pool regions of interest into bins: [regions, channels, rows, columns].
#include "import/onnx/interpolation.hpp"
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

using op::Reduce;
using op::RoiPool;
using op::Unary;

/// Index 0 is down the image and 1 across it.
template <class T>
using Both = std::array<T, 2>;

struct Regions {
  Value* owners;             ///< [R]: the image that each lies in.
  Both<Value*> start, size;  ///< [R]

  Regions(Builder& b, Value* images, Value* corners) : owners(images), start{}, size{} {
    for (const int i : {0, 1}) {
      start.at(i) = b.pick(corners, 1, 1 - i);
      size.at(i) = b.sub(b.pick(corners, 1, 3 - i), start.at(i));
    }
  }
  Value* pooled(Builder& b, Value* x, const RoiPool& how) const {
    return b.make(how, {x, b.stack({start[1], start[0], size[1], size[0]}, 1), owners});
  }
};

/// The second input, whose rows hold an image's number and two corners. A number of -1 ends the list.
class RegionList {
 public:
  explicit RegionList(Call& call) : n(call) {
    require_rank(n[0], 4);
    require(n[1]->rank() == 2 && may_equal(n[1]->dim(1), 5), "the regions {} do not have 5 columns", n[1]->type);
    Value* all = n.cast(n[1], DType::f32);
    is_listed_ = n.equal(n.make(op::CumSum{{0, 1}}, {n.cast(n.equal(n.slice(all, 1, 0, 1), -1.0), DType::f32)}), 0.0);
    rows = n.select(is_listed_, all, 0.0);
  }

  Value* corners() const { return n.slice(rows, 1, 1, 4); }
  Regions with(Value* corners) const { return {n, n.cast(n.pick(rows, 1, 0), DType::i64), corners}; }
  /// The regions grown to whole pixels, and then scaled.
  Regions of_pixels(double shift) const {
    Value* whole = n.add(rounded_away(n, corners()), real_list(n, {0, 0, 1, 1}));
    Regions regions = with(n.add(n.mul(whole, n.real("spatial_scale", 1)), shift));
    for (Value*& size : regions.size) size = n.max(size, 0.1);
    return regions;
  }
  Value* zeros_after_end(Value* y) const { return n.select(n.along(is_listed_, 0, 4), n.cast(y, n[0]->dtype()), 0.0); }

  Value* rows = nullptr;

 private:
  Call& n;
  Value* is_listed_ = nullptr;
};

Value* real(Builder& b, const Dim& size) { return b.scalar(DType::f32, size); }
Value* steps_along(Builder& b, const Dim& count, int axis, int rank) {
  return b.along(b.iota(count, DType::f32), axis, rank);
}
Value* is_between(Builder& b, Value* x, Builder::Operand low, Builder::Operand high) {
  return b.min(b.binary(op::Binary::less_equal, low, x), b.binary(op::Binary::less_equal, x, high));
}

/// Evenly spaced samples from corner to corner, of regions that are fractions of the image. Those outside are zero.
Value* cropped(Builder& b, Value* x, Regions regions, const Both<Index>& bins) {
  Value* is_inside = b.scalar(DType::boolean, 1.0);
  for (const int i : {0, 1}) {
    Value* last = real(b, x->dim(i + 2) - 1);
    const auto count = static_cast<double>(bins.at(i));
    Value*& start = regions.start.at(i);
    Value*& size = regions.size.at(i);
    // Checked as a fraction, so that a region which ends at 1 ends on the last pixel.
    Value* shares = count > 1 ? b.div(steps_along(b, bins.at(i), i + 2, 4), count - 1) : b.scalar(DType::f32, 0.5);
    is_inside =
        b.min(is_inside, is_between(b, b.add(b.along(start, 0, 4), b.mul(shares, b.along(size, 0, 4))), 0.0, 1.0));
    Value* step = b.div(b.mul(size, last), std::max(count - 1, 1.0));
    start = b.sub(b.mul(start, last), b.mul(step, count > 1 ? 0.5 : 0.0));
    size = b.mul(step, count);
  }
  return b.select(is_inside, regions.pooled(b, x, {RoiPool::mean_of_samples, bins[0], bins[1], 1}), 0.0);
}

/// Reads x [..., C, N, H, W] between its pixels, at the nearest place inside. The places are [..., R, more...], and
/// `owners` broadcasts to them. Gives [..., C, R, more...].
Value* sampled(Builder& b, Value* x, Value* owners, Both<Value*> at) {
  const int outer = x->rank() - 4;
  const Shape places = broadcast(at[0]->shape(), at[1]->shape());
  const Shape inner = part(places, outer, places.size());
  for (const int i : {0, 1}) at.at(i) = b.clamp(at.at(i), 0.0, real(b, x->dim(i - 2) - 1));
  at[0] = b.add(at[0], b.mul(b.cast(owners, DType::f32), real(b, x->dim(-2))));  // The images lie one below another.
  for (Value*& place : at)
    place = b.reshape(b.broadcast(place, places), joined(part(places, 0, outer), {product(inner)}));
  const Shape channels = part(x->shape(), 0, outer + 1);
  Value* sheet = b.reshape(b.cast(x, DType::f32), joined(channels, {x->dim(-3) * x->dim(-2), x->dim(-1)}));
  return b.reshape(onnx::sample(b, sheet, {at[0], at[1]}, {}, onnx::Border::edge), joined(channels, inner));
}

Value* roi_pooling(Call& n) {
  const RegionList list(n);
  n.ignore({"output_roi"});  // Writers give the size under up to three names.
  const Extents stated = per_axis(n, "output_size", 2, 0);
  const Both<Index> bins{positive(n, "pooled_h", stated[0]), positive(n, "pooled_w", stated[1])};
  const float scale = n.real("spatial_scale", 1);
  if (n.choice("method", {"max", "bilinear"}) == 1)
    return list.zeros_after_end(cropped(n, n[0], list.with(list.corners()), bins));
  return list.zeros_after_end(
      via(n, "MaxRoiPool", {n[0], list.rows}, {{"pooled_shape", Extents{bins[0], bins[1]}}, {"spatial_scale", scale}}));
}

/// ONNX takes the largest of a sample's four weighted pixels; this takes the largest sample.
Value* largest_samples(Call& n, const Regions& regions, const RoiPool& how) {
  const Both<Index> bins{how.height, how.width};
  Both<Value*> at{};
  Value* is_inside = n.scalar(DType::boolean, 1.0);
  for (const int i : {0, 1}) {
    Value* step = n.along(n.div(regions.size.at(i), static_cast<double>(bins.at(i))), 0, 5);
    Value* count = how.samples > 0 ? real(n, how.samples) : n.max(n.unary(Unary::ceil, step), 1.0);
    const Dim most =
        how.samples > 0 ? how.samples : n.measure(n.cast(n.max(n.reduce(Reduce::max, count, {0}), 1.0), DType::i64));
    // A region that needs fewer samples repeats its last one.
    Value* within = n.div(n.add(n.min(steps_along(n, most, i + 3, 5), n.sub(count, 1.0)), 0.5), count);
    at.at(i) =
        n.add(n.along(regions.start.at(i), 0, 5), n.mul(n.add(steps_along(n, bins.at(i), i + 1, 5), within), step));
    is_inside = n.min(is_inside, is_between(n, at.at(i), -1.0, real(n, n[0]->dim(i + 2))));
  }
  Value* owners = n.gather(n.iota(n[0]->dim(0)), regions.owners, 0);  // Looking them up checks them.
  Value* samples = n.select(is_inside, sampled(n, n.move_axis(n[0], 1, 0), n.along(owners, 0, 5), at), 0.0);
  Value* peaks = n.max(n.reduce(Reduce::max, samples, {4, 5}), 0.0);
  return n.cast(n.move_axis(n.reshape(peaks, part(peaks->shape(), 0, 4)), 0, 1), n[0]->dtype());
}

Value* roi_align(Call& n) {
  enum Alignment : std::uint8_t { asymmetric, half_pixel_for_nn, half_pixel };
  require_rank(n[0], 4);
  require_rank(n[1], 2);
  require_rank(n[2], 1);
  const std::size_t alignment = n.choice("aligned_mode", {"asymmetric", "half_pixel_for_nn", "half_pixel"});
  Value* corners =
      n.mul(n.add(n.cast(n[1], DType::f32), alignment == half_pixel ? 0.5 : 0), n.real("spatial_scale", 1));
  Regions regions(n, n[2], n.sub(corners, alignment == asymmetric ? 0 : 0.5));
  for (Value*& size : regions.size) size = alignment == asymmetric ? n.max(size, 1.0) : size;
  const RoiPool how{RoiPool::mean_of_samples, positive(n, "pooled_h"), positive(n, "pooled_w"),
                    n.integer("sampling_ratio", 0)};
  return n.choice("mode", {"avg", "max"}) == 0 ? regions.pooled(n, n[0], how) : largest_samples(n, regions, how);
}

/// Each bin has channels of its own. A sum over a bin is four reads from running sums, which need f64 not to cancel.
Value* bin_averages(Call& n, const Regions& regions, Index channels, Index bins) {
  const Shape& s = n[0]->shape();
  Value* sums = n.reshape(n.cast(n[0], DType::f64), {s[0], channels, bins, bins, s[2], s[3]});
  for (const int axis : {4, 5}) sums = n.pad(n.make(op::CumSum{{axis, axis + 1}}, {sums}), axis, 1, 0);
  sums = n.move_axis(sums, 1, 5);

  Both<Value*> first{};
  Both<Value*> last{};
  for (const int i : {0, 1}) {
    const auto edge = [&](double further, Unary::Kind rounding) {
      Value* step = n.along(n.div(regions.size.at(i), static_cast<double>(bins)), 0, 3);
      Value* at =
          n.add(n.mul(n.add(steps_along(n, bins, i + 1, 3), further), step), n.along(regions.start.at(i), 0, 3));
      return n.cast(n.clamp(n.unary(rounding, at), 0.0, real(n, s[i + 2])), DType::i64);
    };
    first.at(i) = edge(0, Unary::floor);
    last.at(i) = edge(1, Unary::ceil);
  }
  const auto sum_before = [&](Value* row, Value* column) {
    Values place{n.along(regions.owners, 0, 3), n.along(n.iota(bins), 1, 3), n.iota(bins), row, column};
    for (Value*& index : place) index = n.broadcast(index, {regions.owners->dim(0), bins, bins});
    return via(n, "GatherND", {sums, n.stack(place, 3)});
  };
  const auto strip = [&](Value* row) { return n.sub(sum_before(row, last[1]), sum_before(row, first[1])); };
  Value* area = n.cast(n.max(n.mul(n.sub(last[0], first[0]), n.sub(last[1], first[1])), 1.0), DType::f64);
  return n.move_axis(n.div(n.sub(strip(last[0]), strip(first[0])), n.insert_axis(area, 3)), 3, 1);
}

Value* position_sensitive(Call& n) {
  constexpr Index kMaxParts = 1024;
  const RegionList list(n);
  const Index channels = positive(n, "output_dim");
  const Index bins = positive(n, "group_size", 1);
  n.ignore({"spatial_bins_x", "spatial_bins_y"});
  if (n.choice("mode", {"average", "bilinear"}) == 0)
    return list.zeros_after_end(bin_averages(n, list.of_pixels(0), channels, bins));

  const Both<Index> parts{positive(n, "spatial_bins_y", 1), positive(n, "spatial_bins_x", 1)};
  const Index count = parts[0] * parts[1];
  require(count <= kMaxParts && may_equal(n[0]->dim(1), count * channels), "{} does not hold {} parts of {} channels",
          n[0]->type, count, channels);
  const Regions whole = list.with(n.mul(list.corners(), n.real("spatial_scale", 1)));
  Value* total = n.scalar(n[0]->dtype(), 0.0);
  for (Index k = 0; k < count; ++k) {
    Regions piece = whole;
    for (const int i : {0, 1}) {
      const Index position = i == 0 ? k / parts[1] : k % parts[1];
      piece.size.at(i) = n.div(whole.size.at(i), static_cast<double>(parts.at(i)));
      piece.start.at(i) = n.add(whole.start.at(i), n.mul(piece.size.at(i), static_cast<double>(position)));
    }
    total = n.add(total, cropped(n, n.slice(n[0], 1, k * channels, channels), piece, {bins, bins}));
  }
  return list.zeros_after_end(n.div(total, static_cast<double>(count)));
}

/// How far each bin moves, as a share of its region: [2, classes, bins, bins, R], x first.
Value* bin_shifts(Call& n, Index bins) {
  const Index parts = positive(n, "part_size", 1);
  const float scale = n.real("trans_std", 1);
  if (!n.has(2) || n.flag("no_trans")) return n.filled({DType::f32, {2, 1, bins, bins, 1}}, 0);
  require_rank(n[2], 4);
  Value* shifts = n.reshape(n.cast(n[2], DType::f32), {n[2]->dim(0), floor_div(n[2]->dim(1), 2), 2, parts, parts});
  Value* nearest = n.div(n.mul(n.iota(bins), static_cast<double>(parts)), static_cast<double>(bins));
  return n.transpose(n.mul(n.gather(n.gather(shifts, nearest, 3), nearest, 4), scale), {2, 1, 3, 4, 0});
}

Value* deformable_position_sensitive(Call& n) {
  n.choice("mode", {"bilinear_deformable"});
  n.ignore({"no_trans"});
  const RegionList list(n);
  const Regions regions = list.of_pixels(-0.5);
  const Index channels = positive(n, "output_dim");
  const Index bins = positive(n, "group_size", 1);
  const Both<Index> samples{positive(n, "spatial_bins_y", 1), positive(n, "spatial_bins_x", 1)};
  Value* shifts = bin_shifts(n, bins);

  Both<Value*> at{};  // [classes, bins, bins, R, samples, samples]
  Value* is_inside = n.scalar(DType::boolean, 1.0);
  for (const int i : {0, 1}) {
    Value* size = n.along(regions.size.at(i), 3, 6);
    Value* step = n.div(size, static_cast<double>(bins));
    Value* shift = n.mul(n.insert_axis(n.insert_axis(n.pick(shifts, 0, 1 - i), -1), -1), size);
    Value* start = n.add(n.add(n.mul(steps_along(n, bins, i + 1, 6), step), n.along(regions.start.at(i), 3, 6)), shift);
    at.at(i) =
        n.add(start, n.mul(steps_along(n, samples.at(i), i + 4, 6), n.div(step, static_cast<double>(samples.at(i)))));
    is_inside = n.min(is_inside, is_between(n, at.at(i), -0.5, n.sub(real(n, n[0]->dim(i + 2)), 0.5)));
  }
  const Shape& s = n[0]->shape();
  const Dim classes = shifts->dim(1);
  Value* x = n.transpose(n.reshape(n[0], {s[0], classes, floor_div(channels, classes), bins, bins, s[2], s[3]}),
                         {1, 3, 4, 2, 0, 5, 6});
  Value* owners = n.gather(n.iota(s[0]), regions.owners, 0);  // Looking them up checks them.
  is_inside = n.insert_axis(is_inside, 3);
  Value* total = n.reduce(Reduce::sum, n.select(is_inside, sampled(n, x, n.along(owners, 3, 6), at), 0.0), {5, 6});
  Value* y = n.div(total, n.max(n.reduce(Reduce::sum, n.cast(is_inside, DType::f32), {5, 6}), 1.0));
  return list.zeros_after_end(n.reshape(n.transpose(y, {4, 0, 3, 1, 2, 5, 6}), {owners->dim(0), channels, bins, bins}));
}

}  // namespace

void add_regions(Table& table) {
  table["openvino.ROIPooling"] = roi_pooling;
  table["openvino.ROIAlign"] = roi_align;
  table["openvino.PSROIPooling"] = position_sensitive;
  table["openvino.DeformablePSROIPooling"] = deformable_position_sensitive;
}

}  // namespace legato::openvino
