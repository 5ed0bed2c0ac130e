// The legacy layers that work on images. Their weights and biases are vectors, and follow their inputs.
#include "import/openvino/legacy_shapes.hpp"
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

/// As ONNX's attributes. IR 2 has one attribute for each of x and y, later versions have lists.
Attributes geometry(Call& n) {
  require(n[0]->rank() > 2, "{} is no batch of images", n[0]->type);
  const std::size_t count = n[0]->rank() - 2;
  const bool has_lists = n.find<Extents>("kernel").has_value() && !n.find<Index>("kernel-x");
  n.ignore({"stride", "kernel-y", "stride-x", "stride-y", "dilation-x", "dilation-y", "pad-x", "pad-y", "pad-r",
            "pad-b", "strides", "dilations", "pads_begin", "pads_end"});
  const auto list = [&](const char* name, const char* y, const char* x, const Extents& absent) {
    if (has_lists) return n.find<Extents>(name).value_or(Extents()).empty() ? absent : per_axis(n, name, count, 0);
    require(count == 2, "attribute 'kernel' is missing");
    return Extents{n.integer(y, absent[0]), n.integer(x, absent[1])};
  };
  Extents strides = list("strides", "stride-y", "stride-x", Extents(count, 1));
  std::ranges::replace(strides, 0, 1);
  const Extents before = list("pads_begin", "pad-y", "pad-x", Extents(count, 0));
  const std::size_t padding = n.choice("auto_pad", {"", "explicit", "notset", "valid", "same_upper", "same_lower"});
  return {{"kernel_shape", list("kernel", "kernel-y", "kernel-x", Extents(count, 0))},
          {"strides", strides},
          {"dilations", list("dilations", "dilation-y", "dilation-x", Extents(count, 1))},
          {"pads", joined(before, list("pads_end", "pad-b", "pad-r", before))},
          {"auto_pad", std::array{"NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}.at(padding)}};
}

/// A Deconvolution's attributes tell only where its output starts. It ends where the port says.
void end_at(Attributes& geometry, const Shape& input, const Shape& output) {
  const auto list = [&](const char* name) -> Extents& { return std::get<Extents>(geometry[name]); };
  require(output.size() == input.size(), "its ports have different ranks");
  const auto padding = std::get<std::string>(std::exchange(geometry["auto_pad"], "NOTSET"));
  const std::size_t count = input.size() - 2;
  Extents added(count);
  for (std::size_t i = 0; i < count; ++i) {
    const Index stride = list("strides")[i];
    const Dim overlap = (Dim(list("kernel_shape")[i]) - 1) * list("dilations")[i] + 1 - stride;
    Index& before = list("pads")[i];
    if (padding == "VALID") before = 0;
    else if (padding != "NOTSET") before = floor_div(max(overlap, 0) + (padding == "SAME_LOWER" ? 1 : 0), 2).value();
    const Dim spare = input[i + 2] * stride + overlap - before - output[i + 2];
    list("pads")[count + i] = max(spare, 0).value();
    added[i] = max(0 - spare, 0).value();
  }
  geometry["output_padding"] = added;
}

Value* convolution(Call& n, bool is_transposed) {
  Attributes attributes = geometry(n);
  const Index groups = positive(n, "group", 1);
  attributes["group"] = groups;
  const Dim inputs = n[0]->dim(1);
  const Dim outputs = positive(n, "output");
  const Extents& kernel = std::get<Extents>(attributes["kernel_shape"]);
  require(std::ranges::min(kernel) > 0, "the kernel {} is not valid", kernel);
  const Shape channels =
      is_transposed ? Shape{inputs, floor_div(outputs, groups)} : Shape{outputs, floor_div(inputs, groups)};
  Value* weights = n.reshape(n[1], joined(channels, Shape(kernel.begin(), kernel.end())));
  if (const auto stated = stated_shape(n); stated && is_transposed) end_at(attributes, n[0]->shape(), *stated);
  return via(n, is_transposed ? "ConvTranspose" : "Conv", {n[0], weights, n.has(2) ? n.flattened(n[2]) : nullptr},
             attributes);
}

Value* pooling(Call& n) {
  Attributes attributes = geometry(n);
  const bool rounds_up =
      n.choice("rounding_type", {"ceil", "floor"}) + n.choice("rounding-type", {"ceil", "floor"}) == 0;
  const bool counts_padding = !n.flag("exclude-pad");
  const bool averages = n.choice("pool-method", {"max", "avg"}) == 1;
  if (averages) attributes["count_include_pad"] = Index{counts_padding};
  const auto pooled = [&](bool up) {
    attributes["ceil_mode"] = Index{up && std::get<std::string>(attributes["auto_pad"]) == "NOTSET"};
    return via(n, averages ? "AveragePool" : "MaxPool", {n[0]}, attributes);
  };
  // Files that round down need not say so: the old engine took the count of windows from the port.
  Value* y = pooled(rounds_up);
  return stated_shape(n).value_or(y->shape()) == y->shape() ? y : pooled(!rounds_up);
}

Value* local_response_norm(Call& n) {
  const Attributes attributes{{"size", positive(n, n.find<Index>("local_size") ? "local_size" : "local-size")},
                              {"alpha", n.get<float>("alpha")},
                              {"beta", n.get<float>("beta")},
                              {"bias", n.real("k", 1)}};
  n.ignore({"local-size"});
  if (n.choice("region", {"across", "same"}) == 0) return via(n, "LRN", {n[0]}, attributes);
  const Axes image = axis_range(2, n[0]->rank());
  return via(n, "openvino.LRN", {n[0], integer_list(n, {image.begin(), image.end()})}, attributes);
}

/// The shape that Interp or Resample makes.
Value* resized_shape(Call& n) {
  n.ignore({"factor", "zoom_factor", "shrink_factor", "height", "width", "fw"});
  if (const auto stated = stated_shape(n)) return n.sizes(*stated);
  Shape shape = n[0]->shape();
  const auto input = n.get<Extents>("input_sizes");
  const auto output = n.get<Extents>("output_shape");
  require(input.size() >= shape.size() && output.size() == shape.size(), "its input must keep the file's rank");
  for (std::size_t axis = 2; axis < shape.size(); ++axis) {
    const bool scales = n.real("factor", 0) * static_cast<float>(input[axis]) == static_cast<float>(output[axis]) &&
                        n.real("height", 0) == 0 && !n.has(1) && input[axis] > 0;
    require(scales || shape[axis] == input[axis], "without a factor, its input must keep the file's height and width");
    shape[axis] = scales ? floor_div(shape[axis] * output[axis], input[axis]) : output[axis];
  }
  return n.sizes(shape);
}

Value* interp(Call& n) {
  require(n.integer("pad_beg", 0) == 0 && n.integer("pad_end", 0) == 0, "padding is not supported");
  return via(n, "Resize", {n[0], nullptr, nullptr, resized_shape(n)},
             {{"mode", "linear"},
              {"coordinate_transformation_mode", n.flag("align_corners", true) ? "align_corners" : "asymmetric"}});
}

Value* resample(Call& n) {
  const bool is_linear = n.choice("type", {"caffe.resampleparameter.nearest", "caffe.resampleparameter.linear"}) == 1;
  const Index antialiases = n.flag("antialias") && is_linear ? 1 : 0;
  return via(n, "Resize", {n[0], nullptr, nullptr, resized_shape(n)},
             {{"mode", is_linear ? "linear" : "nearest"},
              {"nearest_mode", "round_prefer_ceil"},
              {"antialias", antialiases},
              {"exclude_outside", antialiases}});
}

/// These take the feature map and the image themselves, not their sizes.
Value* priors(Call& n, std::string_view type) {
  require_rank(n[0], 4);
  require_rank(n[1], 4);
  const Values sizes{n.sizes(part(n[0]->shape(), 2, 4)), n.sizes(part(n[1]->shape(), 2, 4))};
  return n.insert_axis(n.apply(type, sizes, {{"in_pixels", Index{1}}}), 0);
}

}  // namespace

void add_legacy_windows(Table& table) {
  table["legacy.Convolution"] = [](Call& n) { return convolution(n, false); };
  table["legacy.Deconvolution"] = [](Call& n) { return convolution(n, true); };
  table["legacy.Pooling"] = pooling;
  table["legacy.Norm"] = table["legacy.LRN"] = local_response_norm;
  table["legacy.Interp"] = interp;
  table["legacy.Resample"] = resample;
  table["legacy.PriorBox"] = [](Call& n) { return priors(n, "openvino.PriorBox"); };
  table["legacy.PriorBoxClustered"] = [](Call& n) { return priors(n, "openvino.PriorBoxClustered"); };
  table["legacy.DetectionOutput"] = [](Call& n) {
    Values inputs = n.all_inputs();
    for (std::size_t i = 0; i < inputs.size(); ++i)
      if (i != 2) inputs[i] = via(n, "Flatten", {inputs[i]});
    return n.apply("openvino.DetectionOutput", inputs,
                   {{"normalized", Index{1}}, {"confidence_threshold", std::numeric_limits<float>::lowest()}});
  };
}

}  // namespace legato::openvino
