// Layers that move blocks of elements between the batch, the channels and space.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

/// Unfolds the axes into `parts`, puts those in `order`, and merges them into `shape`.
Value* shuffled(Call& n, Value* x, const Shape& parts, const Axes& order, const Shape& shape) {
  return n.reshape(n.transpose(n.reshape(x, parts), order), shape);
}

/// The channels of a tensor of `rank`, unfolded into their own part and the block's, and then space:
/// the order that puts each axis of the block behind its axis of space.
Axes blocks_into_space(Call& n, int rank) {
  require(rank >= 3, "{} has no spatial axes", n[0]->type);
  const bool blocks_first = n.choice("mode", {"blocks_first", "depth_first"}) == 0;
  const int spatial = rank - 2;
  Axes order{0, blocks_first ? spatial + 1 : 1};
  for (int i = 0; i < spatial; ++i) order.insert(order.end(), {rank + i, (blocks_first ? 1 : 2) + i});
  return order;
}

Value* depth_to_space(Call& n) {
  const Axes order = blocks_into_space(n, n[0]->rank());
  const Dim block = positive(n, "block_size", 1);
  const Shape lengths = part(n[0]->shape(), 2, n[0]->rank());
  Shape shape{n[0]->dim(0), floor_div(n[0]->dim(1), product(Shape(lengths.size(), block)))};
  Shape parts = shape;
  for (const Dim& length : lengths) {
    parts.insert(parts.end(), {length, block});
    shape.push_back(length * block);
  }
  return shuffled(n, n[0], permuted(parts, inverse(order)), order, shape);
}

Value* space_to_depth(Call& n) {
  const Axes order = inverse(blocks_into_space(n, n[0]->rank()));
  const Dim block = positive(n, "block_size", 1);
  Shape shape = part(n[0]->shape(), 0, 2);
  Shape parts = shape;
  for (const Dim& length : part(n[0]->shape(), 2, n[0]->rank())) {
    shape[1] = shape[1] * block;
    shape.push_back(floor_div(length, block));
    parts.insert(parts.end(), {shape.back(), block});
  }
  return shuffled(n, n[0], parts, order, shape);
}

/// The inputs of BatchToSpace and SpaceToBatch.
struct BatchBlocks {
  Shape block, before, after;
  /// From [block..., batch, lengths...] to [batch, length, block, length, block, ...].
  Axes into_space;

  explicit BatchBlocks(Call& n) : block(n.sizes_of(1)), before(n.sizes_of(2)), after(n.sizes_of(3)) {
    const int rank = n[0]->rank();
    require(rank >= 2 && std::ssize(block) == rank && before.size() == block.size() && after.size() == block.size(),
            "the block {} and the margins {} and {} do not fit {}", block, before, after, n[0]->type);
    require(may_equal(block[0], 1) && may_equal(before[0], 0) && may_equal(after[0], 0),
            "the batch axis can have neither blocks nor margins");
    into_space.push_back(rank - 1);
    for (int i = 0; i < rank - 1; ++i) into_space.insert(into_space.end(), {rank + i, i});
  }
};

Value* batch_to_space(Call& n) {
  const BatchBlocks blocks(n);
  const int rank = n[0]->rank();
  Shape shape = n[0]->shape();
  shape[0] = floor_div(shape[0], product(blocks.block));
  const Shape parts = joined(part(blocks.block, 1, rank), shape);
  for (int axis = 1; axis < rank; ++axis) shape[axis] = shape[axis] * blocks.block[axis];
  Value* y = shuffled(n, n[0], parts, blocks.into_space, shape);
  for (int axis = 1; axis < rank; ++axis)
    y = n.slice(y, axis, blocks.before[axis], shape[axis] - blocks.before[axis] - blocks.after[axis]);
  return y;
}

Value* space_to_batch(Call& n) {
  const BatchBlocks blocks(n);
  Value* x = n[0];
  Shape parts{x->dim(0)};
  Shape shape{x->dim(0) * product(blocks.block)};
  for (int axis = 1; axis < x->rank(); ++axis) {
    x = n.pad(x, axis, blocks.before[axis], blocks.after[axis]);
    shape.push_back(floor_div(x->dim(axis), blocks.block[axis]));
    parts.insert(parts.end(), {shape.back(), blocks.block[axis]});
  }
  return shuffled(n, x, parts, inverse(blocks.into_space), shape);
}

Value* shuffle_channels(Call& n) {
  const Shape& shape = n[0]->shape();
  const int axis = n.axis(1, n[0]->rank());
  const Dim groups = positive(n, "group", 1);
  const Shape parts{product(part(shape, 0, axis)), groups, floor_div(shape[axis], groups),
                    product(part(shape, axis + 1, shape.size()))};
  return shuffled(n, n[0], parts, {0, 2, 1, 3}, shape);
}

/// Darknet reads its input as if that had fewer channels and more pixels, so this is no SpaceToDepth.
Value* reorg_yolo(Call& n) {
  require_rank(n[0], 4);
  const auto strides = n.get<Extents>("stride");
  require(!strides.empty() && strides.front() > 0 && strides.front() == strides.back(), "the stride {} is not valid",
          strides);
  const Dim step = strides.front();
  const Shape& s = n[0]->shape();
  return shuffled(n, n[0], {s[0], floor_div(s[1], step * step), s[2], step, s[3], step}, {0, 3, 5, 1, 2, 4},
                  {s[0], s[1] * step * step, floor_div(s[2], step), floor_div(s[3], step)});
}

}  // namespace

void add_blocks(Table& table) {
  table["openvino.DepthToSpace"] = depth_to_space;
  table["openvino.SpaceToDepth"] = space_to_depth;
  table["openvino.BatchToSpace"] = batch_to_space;
  table["openvino.SpaceToBatch"] = space_to_batch;
  table["openvino.ShuffleChannels"] = shuffle_channels;
  table["openvino.ReorgYolo"] = reorg_yolo;
}

}  // namespace legato::openvino
