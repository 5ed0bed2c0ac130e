// Convolution and pooling.
#include "import/onnx/call.hpp"
#include "import/onnx/interpolation.hpp"

namespace legato::onnx {
namespace {

enum AutoPad : std::uint8_t { explicit_pads, valid, same_upper, same_lower };

/// The attributes that all of these operators share.
struct Geometry {
  std::vector<op::Window> windows;
  Shape after;
  AutoPad auto_pad;

  Geometry(Call& n, const Extents& sizes)
      : auto_pad(static_cast<AutoPad>(n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}))) {
    const std::size_t count = sizes.size();
    const auto list = [&](std::string_view attribute, std::size_t length, Index lowest) {
      const Extents values = n.find<Extents>(attribute).value_or(Extents(length, lowest));
      const auto is_valid = [&](Index value) { return value >= lowest && value <= kMaxOpenAxis; };
      require(values.size() == length && std::ranges::all_of(values, is_valid), "the {} {} are not valid", attribute,
              values);
      return values;
    };
    const Extents strides = list("strides", count, 1);
    const Extents dilations = list("dilations", count, 1);
    Extents pads = list("pads", 2 * count, 0);
    if (auto_pad != explicit_pads) std::ranges::fill(pads, 0);
    for (std::size_t i = 0; i < count; ++i) {
      require(sizes[i] > 0 && sizes[i] <= kMaxOpenAxis, "the kernel shape {} is not valid", sizes);
      windows.push_back({.size = sizes[i], .stride = strides[i], .dilation = dilations[i], .before = pads[i]});
      after.emplace_back(pads[i + count]);
    }
  }

  bool is_same() const { return auto_pad >= same_upper; }
  void share_padding(std::size_t axis, const Dim& total) {
    windows[axis].before = auto_pad == same_upper ? floor_div(total, 2) : ceil_div(total, 2);
    after[axis] = total - windows[axis].before;
  }

  /// The lengths that the windows run along.
  Shape spatial(const Shape& images) const {
    require(!windows.empty() && images.size() == windows.size() + 2, "a kernel with {} axes does not fit the shape {}",
            windows.size(), images);
    return part(images, 2, images.size());
  }

  /// Counts the windows that fit into `images`.
  void slide_over(const Shape& images, bool rounds_up) {
    const Shape lengths = spatial(images);
    for (std::size_t axis = 0; axis < windows.size(); ++axis) {
      op::Window& window = windows[axis];
      const Dim& length = lengths[axis];
      if (is_same()) {
        window.count = ceil_div(length, window.stride);
        share_padding(axis, max((window.count - 1) * window.stride + window.span() - length, 0));
        continue;
      }
      const Dim room = window.before + length + after[axis] - window.span();
      // An extra window counts only if it starts before the padding at the end.
      window.count = rounds_up ? min(ceil_div(room, window.stride) + 1, ceil_div(window.before + length, window.stride))
                               : floor_div(room, window.stride) + 1;
    }
  }

  Shape counts() const {
    Shape result;
    for (const op::Window& window : windows) result.push_back(window.count);
    return result;
  }

  /// For each axis, where each tap of each window falls: [taps, windows].
  Values tap_positions(Builder& b) const {
    Shape all;
    for (const op::Window& window : windows) all.emplace_back(window.size);
    const Shape flat{product(all), product(counts())};
    all = joined(all, counts());
    const auto steps = [&](std::size_t axis, Index step) {
      return b.along(b.mul(b.iota(all[axis]), static_cast<double>(step)), static_cast<int>(axis),
                     static_cast<int>(all.size()));
    };
    Values result;
    for (std::size_t axis = 0; axis < windows.size(); ++axis) {
      const op::Window& window = windows[axis];
      Value* start = b.sub(steps(windows.size() + axis, window.stride), b.scalar(DType::i64, window.before));
      result.push_back(b.reshape(b.broadcast(b.add(start, steps(axis, window.dilation)), all), flat));
    }
    return result;
  }
};

/// Coordinates as positions in a flattened tensor. Those that lie outside it get the position after its last.
Value* flat_positions(Builder& b, const Values& coordinates, const Shape& lengths) {
  Value* flat = b.scalar(DType::i64, 0.0);
  Value* is_inside = b.scalar(DType::boolean, 1.0);
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    Value* length = b.scalar(DType::i64, lengths[axis]);
    flat = b.add(b.mul(flat, length), coordinates[axis]);
    is_inside = b.min(is_inside, b.min(b.less(-1.0, coordinates[axis]), b.less(coordinates[axis], length)));
  }
  return b.select(is_inside, flat, b.scalar(DType::i64, product(lengths)));
}

Extents kernel_shape(Call& n) {
  require(n[1]->rank() > 2, "the weights {} have no taps", n[1]->type);
  if (const auto given = n.find<Extents>("kernel_shape")) return *given;
  return Type{.shape = part(n[1]->shape(), 2, n[1]->rank())}.extents();
}

Value* with_bias(Call& n, Value* y, std::size_t input = 2) {
  return n.has(input) ? n.add(y, n.along(n[input], 1, y->rank())) : y;
}

Value* conv(Call& n) {
  Geometry geometry(n, kernel_shape(n));
  geometry.slide_over(n[0]->shape(), false);
  return with_bias(n, n.make(op::Conv{{geometry.windows}, n.integer("group", 1)}, {n[0], n[1]}));
}

Value* conv_transpose(Call& n) {
  Geometry geometry(n, kernel_shape(n));
  const Shape lengths = geometry.spatial(n[0]->shape());
  const std::size_t count = lengths.size();
  const Extents extra = n.find<Extents>("output_padding").value_or(Extents(count, 0));
  const auto wanted = n.find<Extents>("output_shape");
  require(extra.size() == count && (!wanted || wanted->size() >= count),
          "the output's padding or shape has too few axes");
  for (std::size_t axis = 0; axis < count; ++axis) {
    op::Window& window = geometry.windows[axis];
    const Dim& length = lengths[axis];
    const Dim full = (length - 1) * window.stride + window.span() + extra[axis];
    if (wanted || geometry.is_same()) {
      window.count = wanted ? Dim((*wanted)[wanted->size() - count + axis]) : length * window.stride;
      geometry.share_padding(axis, max(full - window.count, 0));
    } else {
      window.count = full - window.before - geometry.after[axis];
    }
  }
  return with_bias(n, n.make(op::ConvTranspose{{geometry.windows}, n.integer("group", 1)}, {n[0], n[1]}));
}

/// Reads each tap at its own offset, and multiplies by the weights as matrices.
Value* deformable_conv(Call& n) {
  Geometry geometry(n, kernel_shape(n));
  geometry.slide_over(n[0]->shape(), false);
  const Values taps = geometry.tap_positions(n);
  const Dim batch = n[0]->dim(0);
  const Dim sets = n.integer("offset_group", 1);
  const Dim points = product(taps[0]->shape());
  Value* offsets = n.reshape(n.widened(n[2]), {batch, sets, taps[0]->dim(0), std::ssize(taps), taps[0]->dim(1)});
  Values positions;
  for (Value* tap : taps) {
    Value* moved = n.add(n.pick(offsets, 3, std::ssize(positions)), n.cast(tap, offsets->dtype()));
    positions.push_back(n.reshape(moved, {batch, sets, points}));
  }
  Value* x =
      n.reshape(n.widened(n[0]), joined({batch, sets, floor_div(n[0]->dim(1), sets)}, geometry.spatial(n[0]->shape())));
  Value* columns = sample(n, x, positions, Interpolation(), Border::zeros);
  if (n.has(4)) columns = n.mul(columns, n.reshape(n.widened(n[4]), {batch, sets, 1, points}));

  const Dim groups = n.integer("group", 1);
  const Dim depth = n[1]->dim(1) * taps[0]->dim(0);
  Value* weights = n.reshape(n.widened(n[1]), {groups, floor_div(n[1]->dim(0), groups), depth});
  Value* y = n.matmul(weights, n.reshape(columns, {batch, groups, depth, taps[0]->dim(1)}));
  return with_bias(n, n.cast(n.reshape(y, joined({batch, n[1]->dim(0)}, geometry.counts())), n[0]->dtype()), 3);
}

Value* columns_to_image(Call& n) {
  require(n[0]->rank() == 3, "{} is not a batch of matrices", n[0]->type);
  Geometry geometry(n, n.integers_of(2));
  const Shape lengths = n.sizes_of(1);
  geometry.slide_over(joined({1, 1}, lengths), false);
  Value* targets = flat_positions(n, geometry.tap_positions(n), lengths);
  const Shape planes{n[0]->dim(0), floor_div(n[0]->dim(1), targets->dim(0))};
  Value* updates = n.transpose(n.reshape(n[0], joined({product(planes)}, targets->shape())), {1, 2, 0});
  const Dim area = product(lengths);
  Value* sums = n.scatter(n.filled({n[0]->dtype(), {area + 1, product(planes)}}, 0), targets, updates, op::Reduce::sum);
  return n.reshape(n.transpose(n.slice(sums, 0, 0, area), {1, 0}), joined(planes, lengths));
}

Geometry pooling(Call& n) {
  Geometry geometry(n, n.get<Extents>("kernel_shape"));
  geometry.slide_over(n[0]->shape(), n.flag("ceil_mode") && geometry.auto_pad != valid);
  return geometry;
}

/// Where in the flattened input each window first meets its maximum.
Value* peak_positions(Call& n, const Geometry& geometry, Value* peaks, bool column_major) {
  Shape lengths = geometry.spatial(n[0]->shape());
  const Dim planes = n[0]->dim(0) * n[0]->dim(1);
  const Dim area = product(lengths);
  Values taps = geometry.tap_positions(n);
  Value* flat = flat_positions(n, taps, lengths);
  Value* seen = n.gather(n.pad(n.reshape(n[0], {planes, area}), 1, 0, 1), flat, 1);
  Value* is_peak =
      n.max(n.equal(seen, n.reshape(peaks, {planes, 1, flat->dim(1)})), n.logical_not(n.equal(seen, seen)));
  Value* tap = n.make(op::ArgReduce{{1, 2}}, {n.min(is_peak, n.less(flat, n.scalar(DType::i64, area)))});
  if (column_major) {
    std::ranges::reverse(taps);
    std::ranges::reverse(lengths);
    flat = flat_positions(n, taps, lengths);
  }
  Value* found = n.gather_along(flat, n.remove_axis(tap, 1), 0);
  return n.reshape(n.add(found, n.insert_axis(n.mul(n.iota(planes), n.scalar(DType::i64, area)), 1)), peaks->shape());
}

Values max_pool(Call& n) {
  const Geometry geometry = pooling(n);
  const bool column_major = n.flag("storage_order");
  Value* peaks = n.make(op::Pool{{geometry.windows}, op::Pool::max}, {n[0]});
  return n.wants_output(1) ? Values{peaks, peak_positions(n, geometry, peaks, column_major)} : Values{peaks};
}

Value* max_unpool(Call& n) {
  const Geometry geometry(n, n.get<Extents>("kernel_shape"));
  const Shape lengths = geometry.spatial(n[0]->shape());
  Shape shape = part(n[0]->shape(), 0, 2);
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    const op::Window& window = geometry.windows[axis];
    shape.push_back((lengths[axis] - 1) * window.stride + window.span() - window.before - geometry.after[axis]);
  }
  if (n.has(2)) shape = n.sizes_of(2);
  return n.reshape(n.scatter(n.filled({n[0]->dtype(), {product(shape)}}, 0), n[1], n[0]), shape);
}

/// The p-norm, where `sum(x)` says which elements belong together.
template <class Sum>
Value* lp_norm(Call& n, const Sum& sum) {
  const auto p = static_cast<double>(n.integer("p", 2));
  require(p > 0, "p must be positive, not {}", p);
  Value* total = sum(n.binary(op::Binary::pow, n.unary(op::Unary::abs, n.widened(n[0])), p));
  return n.cast(n.binary(op::Binary::pow, total, 1 / p), n[0]->dtype());
}

Value* average_pool(Call& n) {
  Geometry geometry = pooling(n);
  Value* total = n.make(op::Pool{{geometry.windows}, op::Pool::sum}, {n.widened(n[0])});

  // The divisor is the same pooling of ones, wherever a window can reach past what counts.
  const bool counts_padding = n.flag("count_include_pad");
  Shape shape{1, 1};
  for (std::size_t axis = 0; axis < geometry.windows.size(); ++axis) {
    op::Window& window = geometry.windows[axis];
    shape.push_back(n[0]->shape()[axis + 2]);
    // ONNX's own tests count what hangs over the padding here; ONNX Runtime does not.
    require(!counts_padding || window.dilation == 1 || !n.flag("ceil_mode"),
            "count_include_pad with both ceil_mode and dilations has no agreed meaning");
    if (counts_padding) shape.back() = std::exchange(window.before, 0) + shape.back() + geometry.after[axis];
    if (window.before == 0 && !n.flag("ceil_mode") && (counts_padding || geometry.after[axis] == 0)) {
      window.count = 1;
      shape.back() = window.span();
    }
  }
  Value* count = n.make(op::Pool{{geometry.windows}, op::Pool::sum}, {n.filled({total->dtype(), shape}, 1)});
  return n.cast(n.div(total, count), n[0]->dtype());
}

Value* local_response_norm(Call& n) {
  const auto size = n.get<Index>("size");
  require(n[0]->rank() >= 2 && size > 0, "cannot normalise {} over {} channels", n[0]->type, size);
  const op::Window window{.size = size, .before = (size - 1) / 2, .count = n[0]->dim(1)};
  Value* x = n.widened(n[0]);
  Value* squares = n.move_axis(n.mul(x, x), 1, -1);
  Value* total = n.move_axis(n.make(op::Pool{{{window}}, op::Pool::sum}, {squares}), -1, 1);
  Value* base = n.add(n.mul(total, n.real("alpha", 1e-4F) / static_cast<double>(size)), n.real("bias", 1));
  return n.cast(n.div(x, n.binary(op::Binary::pow, base, n.real("beta", 0.75))), n[0]->dtype());
}

}  // namespace

void add_windows(Table& table) {
  table["Conv"] = conv;
  table["ConvTranspose"] = conv_transpose;
  table["DeformConv"] = deformable_conv;
  table["Col2Im"] = columns_to_image;
  table["MaxPool"] = max_pool;
  table["MaxUnpool"] = max_unpool;
  table["LpPool"] = [](Call& n) {
    return lp_norm(n, [&](Value* x) { return n.make(op::Pool{{pooling(n).windows}, op::Pool::sum}, {x}); });
  };
  table["AveragePool"] = average_pool;
  table["LRN"] = local_response_norm;
  table["GlobalMaxPool"] = [](Call& n) { return n.reduce(op::Reduce::max, n[0], axis_range(2, n[0]->rank())); };
  table["GlobalAveragePool"] = [](Call& n) {
    return n.cast(n.mean(n.widened(n[0]), axis_range(2, n[0]->rank())), n[0]->dtype());
  };
  table["GlobalLpPool"] = [](Call& n) {
    return lp_norm(n, [&](Value* x) { return n.reduce(op::Reduce::sum, x, axis_range(2, x->rank())); });
  };
}

}  // namespace legato::onnx
