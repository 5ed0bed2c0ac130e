// Products that read a state's past frames where they lie, so that a step passes over them just once.
#include <set>

#include "devices/cpu/product.hpp"

namespace legato::cpu {

/// `x` is [..., depth, columns] and `result` is [..., columns]. Each piece of `x` gets a depthwise product
/// of its own, and those that are further along the depth carry on from the sums before them.
void Binder::add_product_in_pieces(const Product& whole, const Mosaic& x, const View& result) {
  const int depth = result.rank() - 1;
  std::set<Index> ends{x.extents[depth]};
  for (const Mosaic::Piece& piece : x.pieces) ends.insert(piece.origin[depth]);
  ends.erase(0);

  std::optional<View> so_far;
  for (Index start = 0; const Index end : ends) {
    const bool is_last = end == x.extents[depth];
    const View sums = is_last ? result : schedule_.allocate(DType::f32, result.extents, result.order());
    for (const auto& [origin, view] : x.sliced(depth, start, end - start).pieces) {
      Product product = whole;
      if (!is_last) product.prepared = {.weights = whole.prepared.weights, .bias = whole.prepared.bias};
      View own = sums;
      for (int axis = 0; axis < depth; ++axis) {
        own = own.sliced(axis, origin[axis], view.extents[axis]);
        product.strides[axis][0] = view.strides[axis];
        if (product.plain_b) product.plain_b->offset += origin[axis] * product.strides[axis][1];
      }
      for (Index k = start; k < end; ++k) product.taps.push_back({(k - start) * view.strides[depth], k, 1});
      if (so_far) product.prepared.bias = nullptr;
      if (so_far) product.addend = View{so_far->buffer, own.offset, own.extents, own.strides};
      add_product(std::move(product), own, {view});
    }
    so_far = sums;
    start = end;
  }
}

/// Joins the axes from `first` on into one that is contiguous, and copies only the pieces in which it is not.
Mosaic Binder::with_contiguous_rows(const Mosaic& x, int first) {
  const auto rank = static_cast<int>(x.extents.size());
  const auto with_rows = [&](const PerAxis& extents, Index length) {
    return part(extents, 0, first).append(std::array{length});
  };
  const Index columns = element_count(part(x.extents, first, rank));
  const auto has_whole_rows = [&](const Mosaic::Piece& piece) {
    return part(piece.view.extents, first, rank) == part(x.extents, first, rank);
  };
  const Axes order = axis_range(0, rank);
  if (!std::ranges::all_of(x.pieces, has_whole_rows))
    return schedule_.materialize(x, DType::f32, order).refined(with_rows(x.extents, columns));

  Mosaic result;
  result.extents = with_rows(x.extents, columns);
  for (const auto& [origin, view] : x.pieces) {
    const PerAxis extents = with_rows(view.extents, columns);
    const Buffer& buffer = schedule_.buffer(view);
    auto rows = view.reshaped(extents);
    const auto stays_in_frames = [&](int axis) {
      return axis >= first || extents[axis] == 1 || rows->strides[axis] % columns == 0;
    };
    const bool is_usable = rows && rows->is_contiguous_along(first) && buffer.has_slack() &&
                           (!buffer.is_ring() || (buffer.frame % columns == 0 && rows->offset % columns == 0 &&
                                                  std::ranges::all_of(order, stays_in_frames)));
    result.pieces.push_back(
        {with_rows(origin, 0), is_usable ? *rows : schedule_.materialize(view, DType::f32, order).refined(extents)});
  }
  return result;
}

/// Many vectors, each times a matrix of its own that is mostly state, as in attention over a
/// short cache. Each element is used once, so the lanes go across the batch.
bool Binder::multiply_cache() {
  constexpr Index kSmallestBatch = 16;
  const PerAxis extents = output_extents();
  const int row = static_cast<int>(extents.size()) - 2;
  const PerAxis batch = part(extents, 0, row);
  const Prepared& prepared = lowering_.prepared.at(node_);
  if (row < 2 || extents[row] != 1 || !shows_state(1) || part(input(0).extents, 0, row) != batch ||
      part(input(1).extents, 0, row) != batch || prepared.result != node_->outputs.data())
    return false;
  const Index columns = element_count(part(batch, 1, row));
  if (columns < kSmallestBatch) return false;

  const Axes order = joined({0, row + 1, row}, axis_range(1, row));
  const Index depth = input(1).extents[row];
  const View vectors =
      schedule_.materialize(input(0), DType::f32, order).transposed(order).refined({batch[0], depth, columns});
  const View result = schedule_.allocate(DType::f32, extents, order);
  const Product product{.mode = ProductParams::depthwise, .strides = {{0, depth * columns, 0}, {}}, .plain_b = vectors};
  add_product_in_pieces(product, with_contiguous_rows(input(1).transposed(order), 3),
                        result.transposed(order).refined({batch[0], extents[row + 1], columns}));
  return define(result);
}

/// One new frame of a depthwise filter along time.
bool Binder::filter_history(const op::Conv& op, Product product) {
  const op::Window& window = op.windows.front();
  const PerAxis extents = output_extents();
  const int time = static_cast<int>(extents.size()) - 1;
  const Index first = -window.before.value();
  if (op.windows.size() > 1 || window.count != 1 || !shows_state(0) || first < 0 ||
      first + window.span() > input(0).extents[time])
    return false;

  const Axes order = with_innermost(axis_range(0, time + 1), time - 1, time);
  const View result = schedule_.allocate(DType::f32, extents, order);
  product.strides.resize(time - 1);
  add_product_in_pieces(
      product, with_contiguous_rows(input(0).sliced(time, first, window.size, window.dilation).transposed(order), time),
      result.refined(part(extents, 0, time)));
  values_[product.prepared.result->id] = result;
  return true;
}

}  // namespace legato::cpu
