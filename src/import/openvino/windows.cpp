// Convolution and pooling.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

enum Padding : std::uint8_t { given, valid, same_upper, same_lower };

/// The attributes that all of these layers share.
struct Geometry {
  Padding padding;
  Extents sizes, strides, dilations, before, after;

  Geometry(Call& n, Extents taps, std::string_view spacing = "dilations")
      : padding(padding_of(n)),
        sizes(std::move(taps)),
        strides(per_axis(n, "strides", sizes.size(), 1)),
        dilations(per_axis(n, spacing, sizes.size(), 1)),
        before(pads(n, "pads_begin")),
        after(pads(n, "pads_end")) {
    require(!sizes.empty() && n[0]->rank() == std::ssize(sizes) + 2, "a kernel with {} axes does not fit {}",
            sizes.size(), n[0]->type);
    const auto is_valid = [](Index value) { return value > 0 && value <= kMaxOpenAxis; };
    require(std::ranges::all_of(joined(joined(sizes, strides), dilations), is_valid),
            "the kernel {} with strides {} and {} {} is not valid", sizes, strides, spacing, dilations);
  }

  bool is_same() const { return padding >= same_upper; }
  Index span(std::size_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }
  /// How much longer than `length` the stretch of `count` windows is.
  Dim excess(std::size_t axis, const Dim& count, const Dim& length) const {
    return max((count - 1) * strides[axis] + span(axis) - length, 0);
  }
  /// The padding in front of `length`.
  Dim front(std::size_t axis, const Dim& count, const Dim& length) const {
    if (!is_same()) return before[axis];
    return floor_div(excess(axis, count, length) + (padding == same_lower ? 1 : 0), 2);
  }

  Attributes for_onnx(Attributes more) const {
    more.insert({{"kernel_shape", sizes}, {"strides", strides}, {"dilations", dilations}});
    if (is_same()) more["auto_pad"] = padding == same_upper ? "SAME_UPPER" : "SAME_LOWER";
    else more["pads"] = joined(before, after);
    return more;
  }

 private:
  static Padding padding_of(Call& n) {
    constexpr std::array kMeanings{given, given, valid, same_upper, same_upper, same_lower};
    return kMeanings.at(n.choice("auto_pad", {"explicit", "notset", "valid", "same_upper", "auto", "same_lower"}));
  }
  Extents pads(Call& n, std::string_view attribute) const {
    n.ignore({attribute});
    return padding == given ? per_axis(n, attribute, sizes.size(), 0) : Extents(sizes.size(), 0);
  }
};

Extents taps_of(const Value* weights) {
  require(weights->rank() > 2, "the weights {} have no taps", weights->type);
  return Type{.shape = part(weights->shape(), 2, weights->rank())}.extents();
}

Value* convolution(Call& n, Value* x, Value* weights, Index groups) {
  n.ignore({"output_padding"});  // Converters of 2020 wrote it on every convolution.
  Geometry geometry(n, taps_of(weights));
  for (std::size_t i = 0; i < geometry.sizes.size(); ++i) {
    const int axis = static_cast<int>(i) + 2;
    const Index front = std::max<Index>(-geometry.before[i], 0);
    const Index back = std::max<Index>(-geometry.after[i], 0);
    x = n.slice(x, axis, front, x->dim(axis) - front - back);
    geometry.before[i] += front;
    geometry.after[i] += back;
  }
  const DType exact = is_float(x->dtype()) ? x->dtype() : DType::f64;
  return n.cast(via(n, "Conv", {n.cast(x, exact), n.cast(weights, exact)}, geometry.for_onnx({{"group", groups}})),
                x->dtype());
}

Value* transposed_convolution(Call& n, Value* x, Value* weights, Index groups) {
  const Geometry geometry(n, taps_of(weights));
  const std::size_t rank = geometry.sizes.size();
  const Extents extra = per_axis(n, "output_padding", rank, 0);
  const Shape wanted = n.has(2) ? n.sizes_of(2) : Shape();
  require(!n.has(2) || wanted.size() == rank, "the output shape {} does not have {} axes", wanted, rank);
  std::vector<op::Window> windows;
  for (std::size_t i = 0; i < rank; ++i) {
    const Dim& length = x->shape()[i + 2];
    const Dim full = (length - 1) * geometry.strides[i] + geometry.span(i) + extra[i];
    const Dim count = n.has(2) ? wanted[i] : full - geometry.before[i] - geometry.after[i];
    // An odd element is cut from the other end than the one at which a convolution would add it.
    const Dim excess = geometry.is_same() ? geometry.excess(i, length, count - extra[i]) : 0;
    const Dim before = geometry.before[i] + floor_div(excess + (geometry.padding == same_upper ? 1 : 0), 2);
    windows.push_back({geometry.sizes[i], geometry.strides[i], geometry.dilations[i], before, count});
  }
  return n.make(op::ConvTranspose{{windows}, groups}, {x, weights});
}

/// For weights that have the groups along an axis of their own.
template <auto convolve>
Value* in_groups(Call& n) {
  const Shape& shape = n[1]->shape();
  require(shape.size() > 3, "the weights {} have no taps", n[1]->type);
  return convolve(n, n[0], n.reshape(n[1], joined({shape[0] * shape[1]}, part(shape, 2, shape.size()))),
                  n.fixed(shape[0]));
}

/// Bits stand for -1 and 1. Taking the border's value off the input lets the convolution pad with zeros.
Value* binary_convolution(Call& n) {
  n.choice("mode", {"xnor-popcount"});
  n.ignore({"input", "output", "kernel"});  // Old files repeat the weights' shape.
  const double border = n.real("pad_value", 0);
  const auto signs = [&](Value* bits, double offset) {
    return n.select(n.less(0.0, n.cast(bits, DType::f32)), n.scalar(DType::f32, 1 - offset), -1 - offset);
  };
  Value* weights = signs(n[1], 0);
  if (n.flag("low_bit_first")) {
    const Dim count = product(weights->shape());
    require(floor_div(count, 8) * 8 == count, "the weights {} do not fill whole bytes", n[1]->type);
    weights = n.reshape(n.reverse(n.reshape(weights, {floor_div(count, 8), 8}), 1), weights->shape());
  }
  Value* y = convolution(n, signs(n[0], border), weights, 1);
  Value* totals = n.reduce(op::Reduce::sum, weights, axis_range(1, weights->rank()));
  return n.cast(n.add(y, n.along(n.mul(totals, border), 1, y->rank())), n[0]->dtype());
}

Value* deformable_convolution(Call& n) {
  require_rank(n[1], 4);
  require_rank(n[2], 4);
  const Geometry geometry(n, taps_of(n[2]));
  const Index sets = positive(n, "deformable_group", 1);
  const Attributes attributes = geometry.for_onnx({{"group", positive(n, "group", 1)}, {"offset_group", sets}});
  if (n.flag("bilinear_interpolation_pad"))
    return via(n, "DeformConv", {n[0], n[2], n[1], nullptr, optional_input(n, 3)}, attributes);

  // Here a sample is zero as soon as it is before the first pixel, and keeps the last one's value to that pixel's end.
  const DType dtype = n[1]->dtype();
  const Shape& s = n[1]->shape();
  Value* offsets = n.reshape(n[1], {s[0], sets, geometry.sizes[0], geometry.sizes[1], 2, s[2], s[3]});
  Values bent;
  for (const int i : {0, 1}) {
    const Dim& length = n[0]->dim(i + 2);
    const auto steps = [&](const Dim& count, Index step, int axis) {
      return n.along(n.mul(n.iota(count, dtype), static_cast<double>(step)), axis, 6);
    };
    const Dim before = geometry.front(i, s[i + 2], length);
    Value* base = n.add(steps(geometry.sizes[i], geometry.dilations[i], i + 2),
                        n.sub(steps(s[i + 2], geometry.strides[i], i + 4), n.scalar(dtype, before)));
    Value* at = n.add(base, n.pick(offsets, 4, i));
    Value* is_inside = n.min(n.binary(op::Binary::less_equal, 0.0, at), n.less(at, n.scalar(dtype, length)));
    bent.push_back(n.sub(n.select(is_inside, n.min(at, n.scalar(dtype, length - 1)), -2.0), base));
  }
  return via(n, "DeformConv", {n[0], n[2], n.reshape(n.stack(bent, 4), s), nullptr, optional_input(n, 3)}, attributes);
}

Value* extract_image_patches(Call& n) {
  require_rank(n[0], 4);
  const Geometry geometry(n, n.get<Extents>("sizes"), "rates");
  Value* x = n[0];
  for (const int i : {1, 0}) {
    const Dim length = x->dim(i + 2);
    const Index stride = geometry.strides[i];
    const Dim count = geometry.is_same() ? ceil_div(length, stride) : floor_div(length - geometry.span(i), stride) + 1;
    if (geometry.is_same()) {
      const Dim before = geometry.front(i, count, length);
      x = n.pad(x, i + 2, before, geometry.excess(i, count, length) - before);
    }
    x = n.make(op::Frames(i + 2, count, geometry.span(i), stride), {x});
    x = n.slice(x, i + 3, 0, geometry.sizes[i], geometry.dilations[i]);
  }
  const Shape& s = x->shape();
  return n.reshape(n.transpose(x, {0, 3, 5, 1, 2, 4}), {s[0], s[3] * s[5] * s[1], s[2], s[4]});
}

struct Pooling : Geometry {
  enum Rounding : std::uint8_t { floor, ceil, ceil_torch };
  Rounding rounding;

  explicit Pooling(Call& n)
      : Geometry(n, n.get<Extents>("kernel")),
        rounding(static_cast<Rounding>(n.choice("rounding_type", {"floor", "ceil", "ceil_torch"}))) {
    n.ignore({"pool-method"});  // Converters of 2020 repeated the layer's type.
    if (is_same()) rounding = floor;
    // ONNX's rounding up is "ceil_torch", which drops a last window that starts beyond the input.
    for (std::size_t i = 0; i < sizes.size(); ++i)
      if (rounding == ceil && after[i] + strides[i] > span(i)) round_up_by_padding();
  }

  void round_up_by_padding() {
    for (std::size_t i = 0; i < sizes.size(); ++i) after[i] += strides[i] - 1;
    rounding = floor;
  }
  Attributes attributes() const { return for_onnx({{"ceil_mode", Index{rounding != floor}}}); }
};

Values max_pool(Call& n) {
  n.ignore({"exclude-pad"});  // Padding is never the maximum.
  const Attributes attributes = Pooling(n).attributes();
  if (n.opset < 8) return n.as_onnx("MaxPool", {n[0]}, attributes);
  const Values found = n.as_onnx("MaxPool", {n[0]}, attributes, 2);
  const Dim period = product(part(n[0]->shape(), n.axis(0, n[0]->rank()), n[0]->rank()));
  Value* positions = n.binary(op::Binary::remainder, found[1], n.scalar(DType::i64, period));
  return {found[0], n.cast(positions, element_type(n, "index_element_type", DType::i64))};
}

/// Where padding counts, so does whatever a rounded-up window covers beyond it. Without any padding, neither does.
Value* average_pool(Call& n) {
  const Pooling pooling(n);
  const Geometry stated(n, pooling.sizes);
  const bool is_padded = stated.is_same() || joined(stated.before, stated.after) != Extents(2 * stated.sizes.size());
  if (n.flag("exclude-pad", n.flag("exclude_pad")) || !is_padded)
    return via(n, "AveragePool", {n[0]}, pooling.attributes());
  Value* x = n.widened(n[0]);
  // The two poolings differ only in how they combine the elements of a window.
  op::Pool sum = *via(n, "MaxPool", {x}, pooling.attributes())->made_by<op::Pool>();
  sum.kind = op::Pool::sum;
  const Dim area = product(Shape(pooling.sizes.begin(), pooling.sizes.end()));
  return n.cast(n.div(n.make(sum, {x}), n.scalar(x->dtype(), area)), n[0]->dtype());
}

Value* adaptive_average_pool(Call& n) {
  const Shape counts = n.sizes_of(1);
  require(std::ssize(counts) + 2 == n[0]->rank(), "the output shape {} does not fit {}", counts, n[0]->type);
  if (product(counts) == 1) return via(n, "GlobalAveragePool", {n[0]});
  Value* x = n[0];
  for (int axis = 2; axis < x->rank(); ++axis) {
    // Bins and pixels overlap or not, in units of which both are a whole number.
    Value* bin_size = n.scalar(DType::i64, x->dim(axis));
    Value* pixel_size = n.scalar(DType::i64, counts[axis - 2]);
    Value* bins = n.mul(n.iota(counts[axis - 2]), bin_size);
    Value* pixels = n.insert_axis(n.mul(n.iota(x->dim(axis)), pixel_size), 1);
    Value* shares =
        n.cast(n.min(n.less(bins, n.add(pixels, pixel_size)), n.less(pixels, n.add(bins, bin_size))), x->dtype());
    shares = n.div(shares, n.reduce(op::Reduce::sum, shares, {0}));
    x = n.move_axis(n.matmul(n.move_axis(x, axis, -1), shares), -1, axis);
  }
  return x;
}

Values adaptive_max_pool(Call& n) {
  const Shape counts = n.sizes_of(1);
  const int axes = n[0]->rank() - 2;
  require(std::ssize(counts) == axes, "the output shape {} does not fit {}", counts, n[0]->type);
  Value* places = n.scalar(DType::i64, 0.0);  // [bins..., taps...]
  for (int i = 0; i < axes; ++i) {
    Value* length = n.scalar(DType::i64, n[0]->dim(i + 2));
    Value* count = n.scalar(DType::i64, counts[i]);
    Value* start = n.along(n.mul(n.iota(counts[i]), length), i, 2 * axes);
    // A bin with fewer pixels than the largest repeats its last one.
    Value* taps = n.along(n.iota(ceil_div(n[0]->dim(i + 2), counts[i]) + 1), axes + i, 2 * axes);
    Value* at = n.min(n.add(n.div(start, count), taps), n.div(n.sub(n.add(start, length), 1.0), count));
    places = n.add(n.mul(places, length), at);
  }
  places = n.reshape(places, {product(counts), product(part(places->shape(), axes, places->rank()))});
  const Shape planes = part(n[0]->shape(), 0, 2);
  Value* x = n.reshape(n[0], {product(planes), product(part(n[0]->shape(), 2, n[0]->rank()))});
  Value* best = n.remove_axis(n.make(op::ArgReduce{{2, 3}}, {n.gather(x, places, 1)}), 2);
  Value* found = n.gather_along(n.move_axis(places, 1, 0), best, 0);
  return {n.reshape(n.gather_along(x, found, 1), joined(planes, counts)),
          n.cast(n.reshape(found, joined(planes, counts)), element_type(n, "index_element_type", DType::i64))};
}

Value* columns_to_image(Call& n) {
  const Attributes attributes{{"strides", per_axis(n, "strides", 2, 1)},
                              {"dilations", per_axis(n, "dilations", 2, 1)},
                              {"pads", joined(per_axis(n, "pads_begin", 2, 0), per_axis(n, "pads_end", 2, 0))}};
  Value* y = via(n, "Col2Im", {n.with_rank(n[0], 3), n[1], n[2]}, attributes);
  return n[0]->rank() == 3 ? y : n.remove_axis(y, 0);
}

}  // namespace

void add_windows(Table& table) {
  table["openvino.Convolution"] = [](Call& n) { return convolution(n, n[0], n[1], 1); };
  table["openvino.GroupConvolution"] = in_groups<convolution>;
  table["openvino.ConvolutionBackpropData"] = [](Call& n) { return transposed_convolution(n, n[0], n[1], 1); };
  table["openvino.GroupConvolutionBackpropData"] = in_groups<transposed_convolution>;
  table["openvino.BinaryConvolution"] = binary_convolution;
  table["openvino.DeformableConvolution"] = deformable_convolution;
  table["openvino.ExtractImagePatches"] = extract_image_patches;
  table["openvino.Col2Im"] = columns_to_image;
  table["openvino.MaxPool"] = max_pool;
  table["openvino.AvgPool"] = average_pool;
  table["openvino.AdaptiveAvgPool"] = adaptive_average_pool;
  table["openvino.AdaptiveMaxPool"] = adaptive_max_pool;
}

}  // namespace legato::openvino
