// The products and windows that are too small, or of the wrong form, for NVIDIA's libraries.
#pragma once

#include "devices/cuda/kernels/access.hpp"

namespace legato::cuda {

template <int kWidth>
LEGATO_PORTABLE Pack<float, kWidth> finished(Pack<float, kWidth> sums, const Finish& finish, const Memory& memory,
                                             int column, int offset) {
  using Floats = Pack<float, kWidth>;
  const Floats bias = finish.bias.is_given() ? load_pack<kWidth>(memory, finish.bias, column, 1) : Floats{};
  const Floats addend = finish.addend.is_given() ? load_pack<kWidth>(memory, finish.addend, offset, 1) : Floats{};
  for (int i = 0; i < kWidth; ++i) {
    const float sum = sums[i] + bias[i] + addend[i];
    sums[i] = op::apply(op::Binary::min, op::apply(op::Binary::max, sum, finish.low), finish.high);
  }
  return sums;
}

template <class Block>
LEGATO_PORTABLE void run(const ProductParams& p, const Memory& memory, const Block& block) {
  for_items(block, p.items, [&](int item) {
    const int a = p.walk.offset(0, item);
    const int b = p.walk.offset(1, item);
    const auto sum = [&]<class T>(T total) {
      for (int k = 0; k < p.depth; ++k) {
        total = op::wrapping_add(total, op::wrapping_multiply(load<T>(memory, p.a, a + k * p.a_stride),
                                                              load<T>(memory, p.b, b + k * p.b_stride)));
      }
      return total;
    };
    if (!is_float(p.y.dtype)) return store(memory, p.y, item, sum(Index{0}));
    int row = item;
    store(memory, p.y, item, finished<1>({sum(0.0F)}, p.finish, memory, p.columns.take_remainder(row), item)[0]);
  });
}

template <int kWidth>
LEGATO_PORTABLE void slide_window(const WindowParams& p, const Memory& memory, int item) {
  using Floats = Pack<float, kWidth>;
  constexpr int kAxes = WindowParams::kAxes;
  const int column = p.packs.take_remainder(item) * kWidth;
  const int to = item * p.row_stride + column;
  std::array<int, kAxes> start{};
  for (int axis = kAxes - 1; axis >= 0; --axis)
    start[axis] = p.axes[axis].count.take_remainder(item) * p.axes[axis].stride - p.axes[axis].before;
  const int image = p.images.offset(0, item);

  // Calls `visit` with the offset of the tap's first channel, unless it falls on padding.
  const auto at_tap = [&](int tap, const auto& visit) {
    int offset = image;
    for (int axis = kAxes - 1; axis >= 0; --axis) {
      const WindowParams::Axis& along = p.axes[axis];
      const int position = start[axis] + along.size.take_remainder(tap) * along.dilation;
      if (position < 0 || position >= along.length) return;
      offset += position * along.x_stride;
    }
    visit(offset);
  };
  const auto channels = [&](int offset, int first, bool are_alike = false) {
    return load_pack<kWidth>(memory, p.x, offset + first * p.channel_stride, are_alike ? 0 : p.channel_stride);
  };

  Floats result{};
  if (p.operation == WindowParams::unfold) {
    int tap = column;
    const int channel = p.inputs_per_group.take_remainder(tap);
    at_tap(tap, [&](int offset) { result = channels(offset, channel); });
    return store_pack(memory, p.y, to, 1, result);
  }
  for (int i = 0; p.operation == WindowParams::max && i < kWidth; ++i) result[i] = -INFINITY;
  const int depth = p.inputs_per_group.count();
  const int first = p.outputs_per_group.quotient(column) * depth;
  for (int tap = 0; tap < p.axes[0].size.count() * p.axes[1].size.count() * p.axes[2].size.count(); ++tap) {
    at_tap(tap, [&](int offset) {
      if (p.operation != WindowParams::convolve) {
        const Floats x = channels(offset, column);
        const auto kind = p.operation == WindowParams::max ? op::Reduce::max : op::Reduce::sum;
        for (int i = 0; i < kWidth; ++i) result[i] = op::combine(kind, result[i], x[i]);
        return;
      }
      for (int k = 0; k < depth; ++k) {
        const Floats x = channels(offset, first + k, p.outputs_per_group.count() > 1);
        const Floats weights = load_pack<kWidth>(
            memory, p.weights, column * p.filter_stride + tap * p.tap_stride + k * p.depth_stride, p.filter_stride);
        for (int i = 0; i < kWidth; ++i) result[i] += x[i] * weights[i];
      }
    });
  }
  store_pack(memory, p.y, to, 1, finished(result, p.finish, memory, column, to));
}

template <class Block>
LEGATO_PORTABLE void run(const WindowParams& p, const Memory& memory, const Block& block) {
  for_items(block, p.items, [&](int item) {
    if (p.width == kPack) slide_window<kPack>(p, memory, item);
    else slide_window<1>(p, memory, item);
  });
}

}  // namespace legato::cuda
