// A convolution in Winograd's form is a transform of its inputs, a product for each point, and a transform back.
#include "devices/cpu/product.hpp"

namespace legato::cpu {
namespace {

/// `data` and `addend` are [..., rows, columns, channels], and `tiles` is [..., tiles, tiles, points, pitch].
WinogradParams transform_between(const View& data, const View& tiles, const std::optional<View>& addend,
                                 std::array<WinogradAxis, 2> axes, Encoder& encoder) {
  const int rows = data.rank() - 3;
  const View added = addend.value_or(data);
  for (int axis = rows; WinogradAxis & own : axes) {
    own.tiles = tiles.extents[axis];
    own.length = data.extents[axis];
    own.stride = data.strides[axis];
    own.addend_stride = added.strides[axis++];
  }
  return {encoder.address(data),
          encoder.address(tiles),
          encoder.table(loops_over(axis_range(0, rows), data, tiles, added)),
          axes,
          data.extents.back(),
          tiles.extents.back()};
}

}  // namespace

bool Binder::bind_winograd(const op::Conv& op) {
  const Prepared& prepared = lowering_.prepared.at(node_);
  const WinogradForm& form = prepared.winograd.value();
  const std::array windows = two_windows(op);
  const int channels = op.channel_axis(source(0)->rank());
  const Axes order = channels_last(source(0)->rank(), channels);
  const PerAxis batch = part(input(0).extents, 0, channels);
  const View x = image(channels);
  const View result = schedule_.allocate(DType::f32, output_extents(), order);
  const View y = as_image(result, channels);
  std::optional<View> addend = addend_of(prepared, order);
  if (addend) addend = as_image(*addend, channels);
  values_[prepared.result->id] = result;

  std::array<WinogradAxis, 2> axes{};
  PerAxis input_tiles = batch;
  PerAxis output_tiles = batch;
  for (std::size_t i = 0; i < 2; ++i) {
    const WinogradForm::Axis& axis = form.axes.at(i);
    const op::Window& window = windows.at(i);
    axes.at(i) = {
        .points = axis.points, .step = axis.step, .dilation = window.dilation, .before = window.before.value()};
    output_tiles.push_back(axis.tiles_for(window.count.value(), window.dilation));
    input_tiles.push_back(output_tiles.back() + (axis.groups - 1) * window.dilation);
  }
  const auto new_tiles = [&](PerAxis extents, Index depth) {
    return schedule_.allocate(
        DType::f32, extents.append(std::array{form.points(), round_up(depth, lowering_.machine.kernels.lanes)}));
  };
  const Index inputs = x.extents.back();
  const Index outputs = y.extents.back();
  const View a = new_tiles(input_tiles, inputs);
  const View c = new_tiles(output_tiles, outputs);

  schedule_.add({.reads = {x}, .writes = {a}, .encode = [=](const Task&, Encoder& encoder) {
                   encoder.need_temporary(a.extents.back());
                   encoder.step(WinogradInParams{transform_between(x, a, {}, axes, encoder)});
                 }});

  Product product{.prepared = {.weights = prepared.weights, .arithmetic = prepared.arithmetic},
                  .packed_rows = form.groups() * inputs};
  for (int axis = 0; axis + 1 < a.rank(); ++axis) product.strides.push_back({a.strides[axis], 0, 0});
  product.strides.back()[1] = lowering_.packed_size(prepared, product.packed_rows, outputs);
  for_each_index(Extents{form.axes[0].groups, form.axes[1].groups}, [&](const Extents& group) {
    const Index offset =
        group[0] * windows[0].dilation * a.strides[channels] + group[1] * windows[1].dilation * a.strides[channels + 1];
    product.taps.push_back({offset, std::ssize(product.taps) * inputs, inputs});
  });
  add_product(std::move(product), c.sliced(c.rank() - 1, 0, outputs), {a});

  for (WinogradAxis& axis : axes) axis.before = 0;
  Task back{.reads = {c}, .writes = {y}, .writes_any_rows = true};
  if (addend) back.reads.push_back(*addend);
  back.encode = [=](const Task& task, Encoder& encoder) {
    encoder.need_temporary(c.extents.back());
    encoder.step(WinogradOutParams{transform_between(task.writes[0], c, addend, axes, encoder),
                                   epilogue_of(prepared, addend, encoder)});
  };
  schedule_.add(std::move(back));
  return true;
}

}  // namespace legato::cpu
