// Matrix products, convolutions and pooling, which share one kernel.
#include "devices/cpu/product.hpp"
#include "plan/memory.hpp"

namespace legato::cpu {
namespace {

using Tap = ProductParams::Tap;

/// Beyond this many elements, an operand whose depth is strided no longer stays in the cache.
constexpr Index kLargeOperand = 8192;

constexpr Index kSmallPanel = 16 << 10;

/// Joins taps that continue each other in both operands.
void join_taps(std::vector<Tap>& taps, Index& depth_stride, bool takes_any_stride) {
  if (takes_any_stride && taps.size() > 1 && taps[0].depth == 1) depth_stride = taps[1].a_offset - taps[0].a_offset;
  std::vector<Tap> joined;
  for (const Tap& tap : taps) {
    Tap* last = joined.empty() ? nullptr : &joined.back();
    if (last && tap.a_offset == last->a_offset + last->depth * depth_stride && tap.b_row == last->b_row + last->depth)
      last->depth += tap.depth;
    else joined.push_back(tap);
  }
  taps = std::move(joined);
}

/// The taps of a window that fall on the input for at least one output.
std::pair<Index, Index> useful_taps(const op::Window& window, Index length) {
  const Index first =
      clamp(ceil_div(window.before - (window.count - 1) * window.stride, window.dilation), 0, window.size - 1).value();
  return {first, clamp(floor_div(window.before + length - 1, window.dilation), first, window.size - 1).value()};
}

/// The `reach` positions from each of `taps` places, side by side.
Mosaic under_taps(const Mosaic& x, int axis, Index start, Index taps, Index dilation, Index reach) {
  if (reach == 1) return x.sliced(axis, start, taps, dilation);
  Mosaic result = x.sliced(axis, start, reach);
  for (Index tap = 1; tap < taps; ++tap) result.append(x.sliced(axis, start + tap * dilation, reach), axis);
  return result;
}

}  // namespace

void Binder::add_product(Product product, const View& result, std::vector<View> reads) {
  if (product.mode == ProductParams::dot)
    join_taps(product.taps, product.depth_stride, !product.prepared.takes_chunks());
  if (product.plain_b) reads.push_back(*product.plain_b);
  if (product.addend) reads.push_back(*product.addend);
  Index depth = 0;
  for (const Tap& tap : product.taps) depth += tap.depth;
  product.prepared.skips_zeros &= product.depth_stride == 1 && depth <= ProductParams::kDeepestSparse;
  const Index columns = result.extents.back();
  Index matrices = 1;
  for (int axis = 0; axis + 1 < result.rank(); ++axis)
    matrices *= product.strides[axis][1] == 0 ? 1 : result.extents[axis];
  const Index weight_bytes = product.plain_b ? 0 : matrices * depth * columns * product.prepared.weight_size();

  // A block of A stays in the core's own cache while the panels of B pass through.
  const Arithmetic arithmetic = product.prepared.arithmetic;
  const Index row_size = is_whole(arithmetic)     ? IntegerParams::row_size(product.packed_rows, arithmetic)
                         : takes_dots(arithmetic) ? DotsParams::Layout(product.packed_rows, 0, arithmetic).row_size()
                         : arithmetic == Arithmetic::crossed ? CrossedParams::Layout(product.packed_rows, 0).row_size()
                                                             : depth + 1;
  const Index block_rows = std::clamp<Index>(
      lowering_.machine.own_cache / 2 / (row_size * Index{sizeof(float)}) / 12 * 12, 48, ProductParams::kMostBlockRows);
  // Some processors convert with their multiply-add units. A panel that is widened beforehand must stay in the cache.
  constexpr Index kManyRows = 24;
  const Index panel_size = product.packed_rows * lowering_.store.panel_width();
  const bool may_widen = product.prepared.is_narrow && result.size() / columns >= kManyRows &&
                         panel_size * Index{sizeof(float)} <= std::max(lowering_.machine.own_cache / 4, kSmallPanel);
  const auto encode = [=, product = std::move(product), widest = lowering_.store.panel_width()](const Task& task,
                                                                                                Encoder& encoder) {
    const View& c = task.writes[0];
    std::vector<Loop<5>> batches;
    std::vector<Loop<3>> rows;
    for (int axis = 0; axis + 1 < c.rank(); ++axis) {
      const auto [a, b, bias] = product.strides[axis];
      const Index addend = product.addend ? product.addend->strides[axis] : 0;
      const Index own = c.strides[axis] * (is_whole(arithmetic) ? encoder.element_size(c) : 1);
      if (b == 0 && bias == 0) nest(rows, {c.extents[axis], {a, own, addend}});
      else nest(batches, {c.extents[axis], {a, own, addend, b, bias}});
    }
    if (rows.empty()) rows.emplace_back();
    const auto& b = product.plain_b;
    const Buffer& a = encoder.buffer(task.reads[0]);
    const ProductParams params{.mode = a.is_ring() ? ProductParams::ring : product.mode,
                               .a = encoder.address(task.reads[0]),
                               .b = b ? encoder.address(*b) : address_of(product.prepared.weights),
                               .c = encoder.address(c),
                               .batches = encoder.table(batches),
                               .rows = encoder.table(rows),
                               .taps = encoder.table(product.taps),
                               .columns = columns,
                               .depth_stride = product.depth_stride,
                               .depth = depth,
                               .packed_rows = b && !product.prepared.takes_chunks() ? 0 : product.packed_rows,
                               .b_stride = b ? b->strides[b->rank() - 2] : 0,
                               .is_narrow = product.prepared.is_narrow,
                               .widening_rows = may_widen ? kManyRows : INT64_MAX,
                               .epilogue = epilogue_of(product.prepared, product.addend, encoder),
                               .block_rows = block_rows,
                               .skips_zeros = product.prepared.skips_zeros,
                               .ring_start = a.is_ring() ? a.address : Address(),
                               .turn = a.turn,
                               .ring_size = a.size,
                               .first_fetch = encoder.fetches_due.first,
                               .end_fetch = product.mode == ProductParams::dot ? encoder.fetches_due.second : 0};
    if (!product.prepared.takes_chunks()) {
      encoder.need_temporary(may_widen ? panel_size : 0);
      return encoder.step(params);
    }
    if (is_whole(arithmetic)) {
      const IntegerParams integers{params, arithmetic, product.prepared.rescale};
      encoder.need_temporary(integers.temporary_floats(c.size() / columns));
      return encoder.step(integers);
    }
    if (takes_dots(arithmetic)) {
      const DotsParams dots{params, arithmetic};
      encoder.need_temporary(dots.temporary_floats(c.size() / columns));
      return encoder.step(dots);
    }
    const CrossedParams crossed{params};
    encoder.need_temporary(crossed.temporary_floats(c.size() / columns, widest));
    encoder.step(crossed);
  };
  schedule_.add({.reads = std::move(reads),
                 .writes = {result},
                 .encode = encode,
                 .writes_any_rows = true,
                 .work = depth * result.size(),
                 .weight_bytes = weight_bytes});
}

std::optional<View> Binder::addend_of(const Prepared& prepared, const Axes& order) {
  if (prepared.addend == nullptr) return {};
  Mosaic& addend = values_[prepared.addend->id];
  if (addend.is_whole() && has_slack(addend.pieces[0].view, order.back())) return addend.pieces[0].view;
  View copy = schedule_.materialize(addend, prepared.addend->dtype(), order);
  addend = copy;
  return copy;
}

/// Many rows pay for a copy in which those of B are aligned and close together.
View Binder::as_plain_operand() {
  constexpr Index kManyRows = 64;
  const int last = source(1)->rank() - 1;
  const bool is_spread =
      as_view(1) && view(1).strides[last - 1] > 2 * round_up(view(1).extents[last], lowering_.machine.kernels.lanes);
  const bool is_tall = bound_.type_of(source(0)).shape[last - 1].value() >= kManyRows;
  if (!is_tall || shows_state(1) || (as_view(1) && view(1).is_contiguous_along(last) && !is_spread))
    return with_slack(1, last);
  PerAxis aligned = input(1).extents;
  aligned.back() = round_up(aligned.back(), lowering_.machine.kernels.lanes);
  const View copy = schedule_.allocate(DType::f32, aligned).sliced(last, 0, input(1).extents.back());
  schedule_.copy(input(1), copy);
  share_copy(1, copy);
  return copy;
}

bool Binder::packs_right_operand() {
  constexpr Index kFewestRows = 64;
  const Machine machine = lowering_.machine.for_layer(node_->name);
  if (machine.precision == Arithmetic::plain || source(1)->is_constant() || source(1)->users > 1 ||
      input(1).pieces.empty() || shows_state(1))
    return false;
  const Extents a = bound_.type_of(source(0)).extents();
  const auto cost = [&](Arithmetic own) { return machine.cost_of_row(a.back(), input(1).extents.back(), own); };
  return machine.algorithms == Machine::eager ||
         (a[a.size() - 2] >= kFewestRows && cost(Arithmetic::int16) < 0.8 * cost(Arithmetic::plain));
}

/// A packed one has the operand's extents, but only the strides between its matrices.
View Binder::as_right_operand() {
  if (as_view(1) && packed_buffers_.contains(view(1).buffer)) return view(1);
  if (!packs_right_operand()) return as_plain_operand();
  const int last = source(1)->rank() - 1;
  const View plain = with_slack(1, last);
  PerAxis extents = part(plain.extents, 0, last - 1);
  extents.append(std::array<Index, 2>{
      1, lowering_.store.packed_size(plain.extents[last - 1], plain.extents[last], Arithmetic::int16, false)});
  View packed = schedule_.allocate(DType::f32, extents);
  const auto encode = [last](const Task& task, Encoder& encoder) {
    const View& from = task.reads[0];
    encoder.step(PackParams{encoder.address(from), encoder.address(task.writes[0]),
                            encoder.table(loops_over(axis_range(0, last - 1), from, task.writes[0])),
                            from.extents[last - 1], from.extents[last], from.strides[last - 1]});
  };
  schedule_.add({.reads = {plain}, .writes = {packed}, .encode = encode});
  packed_buffers_.insert(packed.buffer);
  packed.extents = plain.extents;
  packed.strides[last - 1] = packed.strides[last] = 0;
  return packed;
}

bool Binder::has_product_kernel() {
  return input_type(0) == DType::f32 || (lowering_.prepared.contains(node_) && lowering_.prepared.at(node_).weights);
}

bool Binder::bind(const op::MatMul&) {
  if (!has_product_kernel()) return false;
  if (input_type(0) == DType::f32 && multiply_cache()) return true;
  const PerAxis extents = output_extents();
  const int last = static_cast<int>(extents.size()) - 1;
  const Index depth = input(0).extents[last];
  const Index columns = extents[last];
  Product product{.prepared = lowering_.prepared.at(node_), .taps = {{0, 0, depth}}, .packed_rows = depth};

  if (!product.prepared.weights && packs_right_operand()) product.prepared.arithmetic = Arithmetic::int16;
  View a = is_whole(product.prepared.arithmetic) ? with_slack(0, last) : view(0);
  if (!a.is_contiguous_along(last) &&
      (product.prepared.takes_chunks() || (a.size() > kLargeOperand && columns > lowering_.store.panel_width())))
    a = view_in_order(0, with_innermost(a.order(), last, last + 1));
  product.depth_stride = a.strides[last];

  PerAxis b_strides = broadcast_strides(part(input(1).extents, 0, last - 1).vector());
  if (product.prepared.weights) {
    for (Index& stride : b_strides) stride *= lowering_.packed_size(product.prepared, depth, columns);
  } else {
    product.plain_b = as_right_operand();
    b_strides = product.plain_b->broadcast(extents).strides;
  }
  for (int axis = 0; axis < last; ++axis)
    product.strides.push_back({a.extents[axis] == 1 ? 0 : a.strides[axis], axis + 1 < last ? b_strides[axis] : 0, 0});

  const View result = schedule_.allocate(product.prepared.result->dtype(), extents);
  product.addend = addend_of(product.prepared, axis_range(0, last + 1));
  values_[product.prepared.result->id] = result;
  add_product(std::move(product), result, {a});
  return true;
}

/// Gives the input a border of `padding` where the windows need one, and fills in the taps and
/// their strides. Returns the input from where the first tap falls.
View Binder::slide(const op::Windowed& op, Product& product, float padding) {
  const int channels = op.channel_axis(source(0)->rank());
  Mosaic padded = input(0);
  Mosaic::Piece inside{PerAxis(padded.extents.size()), {.extents = padded.extents}};
  PerAxis start(padded.extents.size());
  PerAxis first_taps;
  PerAxis tap_counts;
  PerAxis sizes;
  PerAxis dilations;
  bool is_thinned = false;
  for (int axis = channels + 1; const op::Window& window : op.windows) {
    const Index length = padded.extents[axis];
    const auto [first, last] = useful_taps(window, length);
    const Index low = first * window.dilation - window.before.value();
    const Index reach = (window.count.value() - 1) * window.stride + 1;
    const Index high = low + reach - 1 + (last - first) * window.dilation;
    const auto border = [&](Index width) {
      PerAxis extents = padded.extents;
      extents[axis] = std::max<Index>(width, 0);
      return filled(Tensor::scalar(padding).cast(input_type(0)), extents);
    };
    Mosaic longer = border(-low);
    inside.origin[axis] = longer.extents[axis];
    longer.append(padded, axis);
    longer.append(border(high + 1 - length), axis);
    padded = std::move(longer);
    start[axis] = std::max<Index>(low, 0);
    dilations.push_back(window.dilation);
    // Of a long history that has to be copied, only what the taps fall on is.
    if (!as_view(0) && last > first && window.dilation >= 2 * reach) {
      padded = under_taps(padded, axis, std::exchange(start[axis], 0), last - first + 1,
                          std::exchange(dilations.back(), reach), reach);
      is_thinned = true;
    }
    ++axis;
    first_taps.push_back(first);
    tap_counts.push_back(last - first + 1);
    sizes.push_back(window.size);
  }

  const Axes order = channels_last(source(0)->rank(), channels);
  View x;
  if (is_thinned || padded.extents != input(0).extents) {
    x = schedule_.materialize(padded, input_type(0), order);
    // With its later users reading the bordered copy, its producer can write there in the first place.
    if (!is_thinned && !input(0).pieces.empty()) share_copy(0, place_of(inside, x));
  } else if (product.mode != ProductParams::dot || is_whole(product.prepared.arithmetic)) {
    x = with_slack(0, channels);
  } else {
    const bool is_usable = as_view(0) && (view(0).is_contiguous_along(channels) ||
                                          (view(0).size() <= kLargeOperand && !product.prepared.takes_chunks()));
    x = is_usable ? view(0) : view_in_order(0, order);
  }
  x.offset += dot(start, x.strides);

  PerAxis tap_strides;
  for (int axis = 0; axis < channels; ++axis) product.strides.push_back({x.strides[axis], 0, 0});
  for (int axis = channels + 1; const op::Window& window : op.windows) {
    product.strides.push_back({x.strides[axis] * window.stride, 0, 0});
    tap_strides.push_back(x.strides[axis++] * dilations[tap_strides.size()]);
  }
  const PerAxis numbering = dense_strides(sizes);
  for_each_index(tap_counts, [&](const Extents& tap) {
    product.taps.push_back({dot(tap, tap_strides), dot(first_taps, numbering) + dot(tap, numbering), 1});
  });
  product.depth_stride = x.extents[channels] == 1 ? 1 : x.strides[channels];
  return x;
}

/// Where a batch of short sequences is padded, the first and last positions get products of their own, without the taps
/// that fall on zeros.
bool Binder::skip_padding(const op::Windowed& op, const Product& whole, const View& x, const View& result) {
  constexpr Index kLongest = 8;
  constexpr Index kSmallestBatch = 8;
  const int axis = op.channel_axis(x.rank());
  const op::Window& window = op.windows.front();
  const Index count = window.count.value();
  if (op.windows.size() > 1 || whole.mode != ProductParams::dot || whole.prepared.takes_chunks() || whole.addend ||
      count > kLongest || element_count(part(result.extents, 0, axis)) < kSmallestBatch)
    return false;
  const auto taps_at = [&](Index position) {
    op::Window one = window;
    one.before = window.before - position * window.stride;
    one.count = 1;
    return useful_taps(one, input(0).extents[axis + 1]);
  };
  if (taps_at(0) == taps_at(count - 1)) return false;
  const Index first_of_all = useful_taps(window, input(0).extents[axis + 1]).first;
  for (Index start = 0, end = 1; start < count; start = end++) {
    const auto [first, last] = taps_at(start);
    while (end < count && taps_at(end) == taps_at(start)) ++end;
    Product product = whole;
    const auto within = [&](Index tap) { return std::clamp<Index>(tap - first_of_all, 0, std::ssize(whole.taps)); };
    product.taps = part(whole.taps, within(first), within(last + 1));
    View from = x;
    from.offset += start * product.strides[axis][0];
    add_product(std::move(product), result.sliced(axis, start, end - start), {from});
  }
  return true;
}

/// Schedules the product with a channels-last result, of which each group makes its own columns.
void Binder::finish_windowed(const op::Windowed& op, Product product, const View& x, Index groups) {
  const PerAxis extents = output_extents();
  const int channels = op.channel_axis(x.rank());
  const Axes order = channels_last(x.rank(), channels);
  const View result = schedule_.allocate(
      is_whole(product.prepared.arithmetic) ? product.prepared.result->dtype() : DType::f32, extents, order);
  PerAxis grouped = permuted(extents, order);
  grouped.back() = groups;
  grouped.push_back(extents[channels] / groups);
  product.strides.resize(grouped.size() - 1);
  values_[product.prepared.result->id] = result;
  const View rows = result.transposed(order).refined(grouped);
  if (const auto addend = addend_of(product.prepared, order))
    product.addend = addend->transposed(order).refined(grouped);
  if (!skip_padding(op, product, x, rows)) add_product(std::move(product), rows, {x});
}

void Binder::quantize_sums(const Prepared& prepared, int channels) {
  const Rescale& rescale = prepared.rescale;
  Mosaic& result = values_[prepared.result->id];
  PerAxis strides(result.extents.size());
  strides[channels] = prepared.scale.size() > 1 ? 1 : 0;
  const View scale{schedule_.constant(prepared.scale).buffer, 0, result.extents, strides};
  View x = compute(Opcode::scale, {result.pieces[0].view, scale}, DType::f32);
  x = compute(Opcode::clamp, {x, everywhere(rescale.low), everywhere(rescale.high)}, DType::f32);
  result = compute(Opcode::quantize, {x, everywhere(rescale.zero), everywhere(0)}, DType::u8);
}

bool Binder::bind(const op::Conv& op) {
  if (!has_product_kernel()) return false;
  if (lowering_.prepared.at(node_).winograd) return bind_winograd(op);
  const bool depthwise = input_type(0) == DType::f32 && is_depthwise(op, input(1).extents);
  Product product{.mode = depthwise ? ProductParams::depthwise : ProductParams::dot,
                  .prepared = lowering_.prepared.at(node_)};
  const View matrices = as_matrices(
      op, product.prepared.weights ? View::dense(0, input(1).extents, axis_range(0, source(1)->rank())) : dense(1),
      depthwise);
  const Index depth = matrices.extents[2];
  const Index columns = matrices.extents[3];
  product.packed_rows = matrices.extents[1] * depth;
  Index b_stride = lowering_.packed_size(product.prepared, product.packed_rows, columns);
  if (!product.prepared.weights) {
    product.plain_b = schedule_.materialize(matrices, DType::f32, {0, 1, 2, 3});
    b_stride = product.packed_rows * columns;
  }

  const bool gives_levels = depthwise && product.prepared.rescale.result == Rescale::levels;
  if (depthwise && product.prepared.weights &&
      ((!gives_levels && filter_history(op, product)) || slide_strips(op, product.prepared)))
    return true;
  const View x = slide(op, product, 0);
  for (Tap& tap : product.taps) tap = {tap.a_offset, tap.b_row * depth, depth};
  product.strides.push_back({depth * product.depth_stride, b_stride, columns});
  finish_windowed(op, std::move(product), x, matrices.extents[0]);
  if (gives_levels) quantize_sums(lowering_.prepared.at(node_), op.channel_axis(x.rank()));
  return true;
}

bool Binder::bind(const op::Pool& op) {
  if (input_type(0) != DType::f32) return false;
  const bool is_max = op.kind == op::Pool::max;
  Product product{.mode = is_max ? ProductParams::maximum : ProductParams::depthwise,
                  .prepared = {.result = node_->outputs.data()}};
  constexpr Index kFewChannels = 4;
  if (is_max && input(0).extents[op.channel_axis(source(0)->rank())] > kFewChannels &&
      slide_strips(op, product.prepared))
    return true;
  const View x = slide(op, product, is_max ? -std::numeric_limits<float>::infinity() : 0);

  // With few channels, the lanes are better filled by combining shifted views of the whole input.
  constexpr std::size_t kFewTaps = 16;
  if (x.extents[op.channel_axis(x.rank())] <= kFewChannels && product.taps.size() <= kFewTaps) {
    View first{x.buffer, x.offset, output_extents(), x.strides};
    for (int axis = op.channel_axis(x.rank()) + 1; const op::Window& window : op.windows)
      first.strides[axis++] *= window.stride;
    View total = first;
    for (const Tap& tap : std::span(product.taps).subspan(1))
      total = compute(is_max ? Opcode::max : Opcode::add,
                      {total, {x.buffer, x.offset + tap.a_offset, first.extents, first.strides}}, DType::f32);
    return define(total);
  }

  // A sum is a depthwise product whose taps all take the same row of ones.
  const Index channels = x.extents[op.channel_axis(x.rank())];
  product.plain_b = schedule_.constant(broadcast_to(Tensor::of<float>({1}, {1, 1}), {1, channels + kSlack}));
  for (Tap& tap : product.taps) tap.b_row = 0;
  finish_windowed(op, std::move(product), x, 1);
  return true;
}

}  // namespace legato::cpu
