#include "devices/cpu/product.hpp"

namespace legato::cpu {

View as_image(const View& view, int channels) {
  const Index rows = view.rank() - channels > 2 ? view.extents[channels + 1] : 1;
  return view.transposed(channels_last(view.rank(), channels))
      .refined(part(view.extents, 0, channels).append(std::array{rows, view.extents.back(), view.extents[channels]}));
}

View Binder::image(int channels) {
  const bool is_usable = as_view(0) && has_slack(view(0), channels);
  return as_image(is_usable ? view(0) : view_in_order(0, channels_last(source(0)->rank(), channels)), channels);
}

/// Without weights it takes the maximum.
bool Binder::slide_strips(const op::Windowed& op, const Prepared& prepared) {
  constexpr auto kStrips = DepthwiseParams::kStrips;
  constexpr auto kSegments = DepthwiseParams::kSegments;
  const std::array windows = two_windows(op);
  const Index columns = windows[1].count.value();
  const auto* segment = std::ranges::find_if(kSegments, [&](Index length) {
    return windows[1].size % length == 0 && (prepared.weights ? length >= 3 : length <= 3);
  });
  if (op.windows.size() > 2 || windows[1].dilation > 1 || windows[1].stride > 2 || columns < kStrips.back() ||
      segment == kSegments.end() || shows_state(0) ||
      (prepared.rescale.result != Rescale::sums &&
       input(0).extents[op.channel_axis(source(0)->rank())] % lowering_.machine.kernels.lanes != 0))
    return false;
  const auto* strip = std::ranges::min_element(
      kStrips, {}, [&](Index width) { return (columns + width - 1) / width * (2 * width + 3); });

  const int channels = op.channel_axis(source(0)->rank());
  const Axes order = channels_last(source(0)->rank(), channels);
  const View x = image(channels);
  const View result = schedule_.allocate(prepared.result->dtype(), output_extents(), order);
  std::optional<View> addend = addend_of(prepared, order);
  if (addend) addend = as_image(*addend, channels);
  values_[prepared.result->id] = result;

  Task task{.reads = {x},
            .writes = {as_image(result, channels)},
            .writes_any_rows = true,
            .work = result.size() * windows[0].size * windows[1].size};
  if (addend) task.reads.push_back(*addend);
  task.encode = [=, width = *strip, strip = strip - kStrips.begin(), segment = segment - kSegments.begin()](
                    const Task& self, Encoder& encoder) {
    const View& y = self.writes[0];
    const View added = addend.value_or(y);
    const auto axis = [&](int i) {
      const op::Window& window = windows.at(i);
      const int own = channels + i;
      return DepthwiseParams::Axis{window.size,           window.stride,  window.dilation,
                                   window.before.value(), x.extents[own], y.extents[own],
                                   x.strides[own],        y.strides[own], added.strides[own]};
    };
    std::vector<Loop<5>> strips;
    for (int i = 0; i < channels; ++i) nest(strips, {x.extents[i], {x.strides[i], y.strides[i], added.strides[i]}});
    constexpr Index kRows = DepthwiseParams::kRowsAtOnce;
    nest(strips, {(y.extents[channels] + kRows - 1) / kRows, {0, 0, 0, kRows, 0}});
    nest(strips, {(columns + width - 1) / width, {0, 0, 0, 0, width}});
    encoder.step(DepthwiseParams{encoder.address(x), encoder.address(y), address_of(prepared.weights),
                                 encoder.table(strips), axis(0), axis(1), y.extents.back(), strip, segment,
                                 epilogue_of(prepared, addend, encoder), prepared.rescale});
  };
  schedule_.add(std::move(task));
  return true;
}

}  // namespace legato::cpu
