// Convolution and pooling.
#include "import/onnx/call.hpp"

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
    require(count > 0 && std::cmp_equal(n[0]->rank(), count + 2), "a kernel of shape {} does not fit the input {}",
            sizes, n[0]->type);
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

  /// Counts the windows that fit into `x`.
  void slide_over(const Value& x, bool rounds_up) {
    for (std::size_t axis = 0; axis < windows.size(); ++axis) {
      op::Window& window = windows[axis];
      const Dim& length = x.shape()[axis + 2];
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
};

Extents kernel_shape(Call& n) {
  require(n[1]->rank() > 2, "the weights {} have no taps", n[1]->type);
  if (const auto given = n.find<Extents>("kernel_shape")) return *given;
  return Type{.shape = part(n[1]->shape(), 2, n[1]->rank())}.extents();
}

Value* with_bias(Call& n, Value* y) { return n.has(2) ? n.add(y, n.along(n[2], 1, y->rank())) : y; }

Value* conv(Call& n) {
  Geometry geometry(n, kernel_shape(n));
  geometry.slide_over(*n[0], false);
  return with_bias(n, n.make(op::Conv{{geometry.windows}, n.integer("group", 1)}, {n[0], n[1]}));
}

Value* conv_transpose(Call& n) {
  Geometry geometry(n, kernel_shape(n));
  const std::size_t count = geometry.windows.size();
  const Extents extra = n.find<Extents>("output_padding").value_or(Extents(count, 0));
  const auto wanted = n.find<Extents>("output_shape");
  require(extra.size() == count && (!wanted || wanted->size() >= count),
          "the output's padding or shape has too few axes");
  for (std::size_t axis = 0; axis < count; ++axis) {
    op::Window& window = geometry.windows[axis];
    const Dim& length = n[0]->shape()[axis + 2];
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

Geometry pooling(Call& n) {
  Geometry geometry(n, n.get<Extents>("kernel_shape"));
  geometry.slide_over(*n[0], n.flag("ceil_mode"));
  return geometry;
}

Value* max_pool(Call& n) {
  n.ignore({"storage_order"});  // It concerns only the output of indices.
  return n.make(op::Pool{{pooling(n).windows}, op::Pool::max}, {n[0]});
}

Value* average_pool(Call& n) {
  Geometry geometry = pooling(n);
  Value* total = n.make(op::Pool{{geometry.windows}, op::Pool::sum}, {n[0]});

  // The divisor is the same pooling of ones, wherever a window can reach past what counts.
  const bool counts_padding = n.flag("count_include_pad");
  Shape shape{1, 1};
  for (std::size_t axis = 0; axis < geometry.windows.size(); ++axis) {
    op::Window& window = geometry.windows[axis];
    shape.push_back(n[0]->shape()[axis + 2]);
    if (counts_padding) shape.back() = std::exchange(window.before, 0) + shape.back() + geometry.after[axis];
    if (window.before == 0 && !n.flag("ceil_mode") && (counts_padding || geometry.after[axis] == 0)) {
      window.count = 1;
      shape.back() = window.span();
    }
  }
  return n.div(total, n.make(op::Pool{{geometry.windows}, op::Pool::sum}, {n.filled({total->dtype(), shape}, 1)}));
}

Value* local_response_norm(Call& n) {
  const auto size = n.get<Index>("size");
  require(n[0]->rank() >= 2 && size > 0, "cannot normalise {} over {} channels", n[0]->type, size);
  const op::Window window{.size = size, .before = (size - 1) / 2, .count = n[0]->dim(1)};
  Value* squares = n.move_axis(n.mul(n[0], n[0]), 1, -1);
  Value* total = n.move_axis(n.make(op::Pool{{{window}}, op::Pool::sum}, {squares}), -1, 1);
  Value* base = n.add(n.mul(total, n.real("alpha", 1e-4F) / static_cast<double>(size)), n.real("bias", 1));
  return n.div(n[0], n.binary(op::Binary::pow, base, n.real("beta", 0.75)));
}

}  // namespace

void add_windows(Table& table) {
  table["Conv"] = conv;
  table["ConvTranspose"] = conv_transpose;
  table["MaxPool"] = max_pool;
  table["AveragePool"] = average_pool;
  table["LRN"] = local_response_norm;
  table["GlobalMaxPool"] = [](Call& n) { return n.reduce(op::Reduce::max, n[0], axis_range(2, n[0]->rank())); };
  table["GlobalAveragePool"] = [](Call& n) { return n.mean(n[0], axis_range(2, n[0]->rank())); };
}

}  // namespace legato::onnx
