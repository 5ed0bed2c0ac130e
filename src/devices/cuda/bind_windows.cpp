// Convolutions and pooling. Their results are channels-last.
#include "devices/cuda/binder.hpp"
#include "plan/memory.hpp"

namespace legato::cuda {
namespace {

/// Tensor cores want rows that start at multiples of this many elements.
constexpr Index kRowMultiple = 8;

/// All but the operands, for a result with `columns` at each position.
WindowParams describe(WindowParams::Operation operation, const op::Windowed& op, const View& x, Index columns,
                      Index groups) {
  const int channels = op.channel_axis(x.rank());
  WindowParams p{operation};
  Index rows = element_count(part(x.extents, 0, channels));
  for (std::size_t i = 0; const op::Window& window : op.windows) {
    const std::size_t axis = channels + 1 + i;
    narrow_index(window.count.value() * window.stride + window.span() + std::abs(window.before.value()));
    p.axes.at(WindowParams::kAxes - op.windows.size() + i++) = {
        Divisor(window.count.value()), Divisor(window.size),          narrow_index(x.extents[axis]),
        narrow_index(window.stride),   narrow_index(window.dilation), narrow_index(window.before.value()),
        narrow_index(x.strides[axis])};
    rows *= window.count.value();
  }
  p.images = walk_of<1>(loops_over(axis_range(0, channels), x));
  const Index inputs = x.extents[channels] / groups;
  const Index outputs = columns / groups;
  // A pack stays within a group or a tap, unless each of its channels is a group.
  const Index run = operation == WindowParams::unfold ? inputs : inputs == 1 && outputs == 1 ? columns : outputs;
  p.width = run % kPack == 0 ? kPack : 1;
  p.packs = Divisor(columns / p.width);
  p.inputs_per_group = Divisor(inputs);
  p.outputs_per_group = Divisor(outputs);
  p.items = narrow_index(rows * columns) / p.width;
  p.row_stride = narrow_index(columns);
  p.channel_stride = narrow_index(x.strides[channels]);
  return p;
}

/// The taps must be adjacent in memory.
WindowParams with_weights(WindowParams p, const View& weights) {
  p.filter_stride = narrow_index(weights.strides[0]);
  p.depth_stride = narrow_index(weights.strides[1]);
  p.tap_stride = narrow_index(
      weights.refined({weights.extents[0], weights.extents[1], Lines(weights.extents, 2, 2).inner}).strides[2]);
  return p;
}

/// The weights, if there are any, are the second thing that the task reads.
WindowParams placed(WindowParams p, const Task& task, const Finish& finish, const Encoder& encoder) {
  p.x = operand_of(task.reads[0], encoder);
  if (p.operation == WindowParams::convolve) p.weights = operand_of(task.reads[1], encoder);
  p.y = operand_of(task.writes[0], encoder);
  p.finish = finish;
  return p;
}

/// [taps..., inputs, outputs]
Axes filters_innermost(int rank) { return joined(axis_range(2, rank), {1, 0}); }

}  // namespace

void Binder::bind(const op::Pool& op) {
  slide(op, op.kind == op::Pool::max ? WindowParams::max : WindowParams::sum, {});
}

void Binder::bind(const op::Conv& op) {
  constexpr Index kLargestUnfolded = Index{1} << 29;
  const Tail& tail = lowering_.tails.at(node_);
  const PerAxis& filters = input(1).extents;
  const Index depth = element_count(filters) / filters[0];
  const Index positions = element_count(output_extents()) / filters[0];
  if (!input(0).pieces.empty() && wants_library(positions * element_count(filters))) {
    if (convolve_by_library(op, tail)) return;
    if (op.groups == 1 && positions * depth <= kLargestUnfolded) return convolve_as_product(op, tail);
  }
  slide(op, WindowParams::convolve, tail);
}

void Binder::slide(const op::Windowed& op, WindowParams::Operation operation, const Tail& tail) {
  const View x = view(0);
  const PerAxis extents = output_extents();
  const int channels = op.channel_axis(x.rank());
  const Axes order = channels_last(x.rank(), channels);
  const auto* conv = op_as<op::Conv>(node_->op);
  WindowParams params = describe(operation, op, x, extents[channels], conv ? conv->groups : extents[channels]);
  std::vector<View> reads{x};
  if (conv) {
    reads.push_back(arranged(input(1), filters_innermost(source(1)->rank()), input_type(1)));
    params = with_weights(params, reads.back());
    // With no channels, every tap is as good as padding.
    if (x.extents[channels] == 0) params.axes.front().length = 0;
  }
  const Ending ending = ending_for(tail, order, input_type(0));
  // The next product would only have to narrow it.
  const DType dtype = conv                             ? product_type()
                      : operation == WindowParams::max ? schedule_.buffer(x).dtype
                                                       : input_type(0);
  const View y = schedule_.allocate(dtype, extents, order);
  const auto encode = [=](const Task& task, Encoder& encoder) {
    encoder.step(placed(params, task, ending.finish(encoder), encoder));
  };
  schedule_.add({.reads = ending.with(reads), .writes = {y}, .encode = encode});
  define_product(y);
}

/// What lies under the taps becomes the rows of a matrix, which they already are for a single tap.
void Binder::convolve_as_product(const op::Conv& op, const Tail& tail) {
  const PerAxis extents = output_extents();
  const int rank = static_cast<int>(extents.size());
  const int channels = op.channel_axis(rank);
  const Axes order = channels_last(rank, channels);
  const Index filters = extents[channels];
  const Index depth = element_count(input(1).extents) / filters;

  Mosaic rows = input(0).transposed(order);
  const auto is_single = [](const op::Window& window) {
    return window.size == 1 && window.stride == 1 && window.before == 0;
  };
  PerAxis unfolded = permuted(extents, order);
  unfolded.back() = depth;
  if (!std::ranges::all_of(op.windows, is_single) || rows.extents != unfolded) {
    const View x = view(0);
    WindowParams params = describe(WindowParams::unfold, op, x, depth, 1);
    params.row_stride = narrow_index(unfolded.back() = round_up(depth, kRowMultiple));
    const View matrix = schedule_.allocate(product_type(), unfolded).sliced(rank - 1, 0, depth);
    const auto encode = [params](const Task& task, Encoder& encoder) {
      encoder.step(placed(params, task, {}, encoder));
    };
    schedule_.add({.reads = {x}, .writes = {matrix}, .encode = encode});
    rows = matrix;
  }

  const Axes by_tap = filters_innermost(source(1)->rank());
  const View weights = arranged(input(1), by_tap, product_type()).transposed(by_tap);
  // The product sees its addend, like its result, with the channels last.
  const Mosaic addend = tail.addend ? values_[tail.addend->id] : Mosaic();
  if (tail.addend) values_[tail.addend->id] = addend.transposed(order);
  const View y = multiply(rows, weights.refined(PerAxis(rank - 2, 1).append(std::array{depth, filters})), tail);
  if (tail.addend) values_[tail.addend->id] = addend;
  define_product(y.transposed(inverse(order)));
}

/// cuDNN takes real images, with channels in whole multiples and the same padding at both ends.
bool Binder::convolve_by_library(const op::Conv& op, const Tail& tail) {
  const PerAxis extents = output_extents();
  const int rank = static_cast<int>(extents.size());
  const PerAxis filters = input(1).extents;
  if (op.windows.size() != 2 || filters[1] % kRowMultiple != 0 || filters[0] / op.groups % kRowMultiple != 0)
    return false;
  const DType dtype = product_type();
  Convolution call{dtype,
                   context_.settings.allows_tf32,
                   tail.low == 0,
                   narrow_index(element_count(part(extents, 0, rank - 3))),
                   narrow_index(filters[1] * op.groups),
                   narrow_index(filters[0]),
                   narrow_index(op.groups)};
  bool slides = op.groups > 1;
  for (int i = 0; i < 2; ++i) {
    const op::Window& window = op.windows[i];
    const Index length = input(0).extents[rank - 2 + i];
    const Index room = length + 2 * window.before.value() - window.span();
    if (window.before.value() < 0 || room < 0 || window.count != room / window.stride + 1 || window.count == 1)
      return false;
    slides = slides || window.size > 1 || window.stride > 1;
    call.input.at(i) = narrow_index(length);
    call.taps.at(i) = narrow_index(window.size);
    call.output.at(i) = narrow_index(window.count.value());
    call.padding.at(i) = narrow_index(window.before.value());
    call.stride.at(i) = narrow_index(window.stride);
    call.dilation.at(i) = narrow_index(window.dilation);
  }
  if (!slides) return false;

  const Axes order = channels_last(rank, rank - 3);
  const View x = arranged(input(0), order, dtype);
  const View weights = arranged(input(1), channels_last(4, 1), dtype);
  Tail biased = tail;
  if (!biased.bias) biased.bias = Tensor(dtype, {filters[0]});
  const Ending ending = ending_for(biased, order, dtype);
  const View y = schedule_.allocate(dtype, extents, order);
  const WindowParams own = with_weights(describe(WindowParams::convolve, op, x, filters[0], op.groups), weights);
  const auto encode = [=](const Task& task, Encoder& encoder) {
    Convolution step = call;
    step.x = encoder.address(x);
    step.w = encoder.address(weights);
    step.y = encoder.address(y);
    step.bias = encoder.address(*ending.bias);
    if (ending.addend) step.z = encoder.address(*ending.addend);
    step.fallback = placed(own, task, ending.finish(encoder), encoder);
    encoder.step(step);
  };
  schedule_.add({.reads = ending.with({x, weights}), .writes = {y}, .encode = encode});
  define_product(y);
  return true;
}

}  // namespace legato::cuda
