#include "devices/cpu/weights.hpp"

#include <sys/mman.h>

#include <cstring>

#include "graph/hash.hpp"

namespace legato::cpu {
namespace {

constexpr Index kSmallestSlab = 64 << 10;

/// Into a block, with offsets and strides in elements of the source's type.
void copy_into(const PerAxis& extents, const Tensor& from, Index from_offset, const PerAxis& from_strides, Tensor& to,
               Index to_offset, const PerAxis& to_strides) {
  const auto size = static_cast<Index>(size_of(from.dtype()));
  copy_elements(from.dtype(), extents, from.data() + from_offset * size, from_strides, to.data() + to_offset * size,
                to_strides);
}

}  // namespace

View as_matrices(const op::MatMul&, const View& weights) {
  const Lines lines(weights.extents, weights.rank() - 2, weights.rank() - 1);
  return weights.refined({lines.outer, 1, lines.length, lines.inner});
}

View as_matrices(const op::Conv& conv, const View& weights, bool is_depthwise) {
  const Lines lines(weights.extents, 1, 2);
  const Index groups = is_depthwise ? 1 : conv.groups;
  return weights.refined({groups, lines.outer / groups, lines.length, lines.inner}).transposed({0, 3, 2, 1});
}

Tensor reinterpreted(const Tensor& block, DType dtype) {
  const auto owner = std::make_shared<Tensor>(block);
  return {dtype, {static_cast<Index>(block.bytes() / size_of(dtype))}, {owner, owner->data()}};
}

Tensor matrix_of(const Tensor& tensor, const View& matrices, Index number) {
  const View one = matrices.sliced(0, number, 1);
  const Extents shape{one.extents[1] * one.extents[2], one.extents[3]};
  if (!one.is_dense())
    return strided_copy(tensor, one.extents.vector(), one.strides.vector(), one.offset).reshaped(shape);
  const auto owner = std::make_shared<Tensor>(tensor);
  return {tensor.dtype(), shape, {owner, owner->data() + one.offset * static_cast<Index>(size_of(tensor.dtype()))}};
}

Value* box_of(Builder& b, const Tensor& elements, const View& box) {
  const Axes order = box.order();
  Index span = box.range().second - box.offset + 1;
  Value* x = b.slice(b.constant(elements), 0, box.offset, span);
  for (const int axis : order) {
    const Index count = box.extents[axis];
    span -= (count - 1) * box.strides[axis];
    if (count > 1 && box.strides[axis] != 1) x = b.make(op::Frames(x->rank() - 1, count, span, box.strides[axis]), {x});
  }
  const Extents extents = permuted(box.extents.vector(), order);
  return b.transpose(b.reshape(x, {extents.begin(), extents.end()}), inverse(order));
}

Value* WeightStore::from_panels(Builder& b, const Tensor& elements, const Panels& panels, Range rows) const {
  Values parts;
  const auto take = [&](Index column, Index count, Index columns) {
    if (count * columns == 0) return;
    const Index width = round_up(columns, lanes_);
    const View box{0,
                   panels.start + column * panels.per_column + rows.begin * width,
                   {panels.count, rows.size(), count, columns},
                   {panels.stride, width, width * panels.per_column, 1}};
    parts.push_back(b.reshape(box_of(b, elements, box), {panels.count, rows.size(), count * columns}));
  };
  const Index whole = panels.columns / panel_width_;
  take(0, whole, panel_width_);
  take(whole * panel_width_, 1, panels.columns % panel_width_);
  Value* all = b.concat(parts, 2);
  return all->dtype() == DType::f16 ? b.cast(all, DType::f32) : all;
}

Tensor WeightStore::room_for(Index floats) {
  const Index bytes = round_up(floats * Index{sizeof(float)} + kSlack, kAlignment);
  if (slab_used_ + bytes > slab_size_) {
    // Pages come as they are touched. One huge page comes sooner than a tenth as many bytes in small ones.
    const bool is_huge = std::max(bytes, expected_bytes_) >= kHugePage / 2;
    const Index size = is_huge ? round_up(std::max(bytes, expected_bytes_) + expected_bytes_, kHugePage)
                               : std::max(bytes, expected_bytes_ + expected_bytes_ / 8 + kSmallestSlab);
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(start != MAP_FAILED, "out of memory for {} bytes", size);
    if (is_huge) madvise(start, size, MADV_HUGEPAGE);
    slab_.reset(static_cast<std::byte*>(start), [size](void* own) { munmap(own, size); });
    slab_size_ = size;
    slab_used_ = 0;
  }
  expected_bytes_ = std::max<Index>(expected_bytes_ - bytes, 0);
  std::byte* const room = slab_.get() + std::exchange(slab_used_, slab_used_ + bytes);
  fetch_pages(room, bytes);
  return {DType::f32, {bytes / Index{sizeof(float)}}, {slab_, room}};
}

void WeightStore::give_back(const Tensor& room) {
  slab_used_ -= static_cast<Index>(room.bytes());
  std::memset(slab_.get() + slab_used_, 0, room.bytes());
}

Tensor WeightStore::keep(const Tensor& packed) {
  constexpr std::size_t kHashedBytes = 4096;
  const std::uint64_t key = hash_bytes({packed.data(), std::min(packed.bytes(), kHashedBytes)}, packed.bytes());
  for (auto [entry, end] = by_start_.equal_range(key); entry != end; ++entry) {
    const Tensor& other = blocks_.at(entry->second);
    if (other.bytes() != packed.bytes() || std::memcmp(other.data(), packed.data(), packed.bytes()) != 0) continue;
    give_back(packed);
    return other;
  }
  by_start_.emplace(key, packed.data());
  return blocks_[packed.data()] = packed;
}

void WeightStore::adopt(const Tensor& block, Index floats) {
  require(block.dtype() == DType::f32 && block.size() >= floats + kSlack / Index{sizeof(float)},
          "its packed weights are {}, where {} are needed", block.view(), floats);
  blocks_.emplace(block.data(), block);
}

Packing WeightStore::pack_matrices(const Tensor& tensor, const View& matrices) {
  const Index depth = matrices.extents[2];
  const Index rows = matrices.extents[1] * depth;
  const Index columns = matrices.extents[3];
  const Index size = packed_size(rows, columns, Arithmetic::plain, false);
  Tensor packed =
      room_for(matrices.extents[0] * packed_size(rows, columns, Arithmetic::plain, tensor.dtype() == DType::f16));
  for (Index column = 0; column < columns; column += panel_width_) {
    const View panel = matrices.sliced(3, column, std::min(panel_width_, columns - column));
    const Index width = round_up(panel.extents[3], lanes_);
    copy_into(panel.extents, tensor, panel.offset, panel.strides, packed, column * rows,
              {size, depth * width, width, 1});
  }
  packed = keep(packed);
  return {packed, {}, [=, this, dtype = tensor.dtype()](Builder& b) {
            return from_panels(b, reinterpreted(packed, dtype), {0, matrices.extents[0], size, rows, columns},
                               {0, rows});
          }};
}

const float* WeightStore::pack_columns(const Tensor& values, Index columns) {
  Tensor packed = room_for(columns);
  copy_into({columns}, values, 0, {values.size() == 1 ? 0 : 1}, packed, 0, {1});
  return keep(packed).as<float>().data();
}

Index WeightStore::side_by_side(Index directions, Index size) const {
  Index count = std::clamp<Index>(lanes_ / std::max<Index>(size, 1), 1, directions);
  while (directions % count != 0) --count;
  return count;
}

Packing WeightStore::pack_recurrent(const Tensor& weights, const Tensor& extras, Index gates, Index abreast) {
  const Index directions = weights.shape()[0] / abreast;
  const Index size = weights.shape()[2];
  const Index matrix = gates * size * size;
  const Index row = gates * lanes_;
  const bool is_narrow = weights.dtype() == DType::f16;
  const Index per_float = is_narrow ? 2 : 1;
  const Index per_vector = RecurrentParams::block_size(size, gates, lanes_, is_narrow);
  const Index per_direction = recurrent_size(size, gates, is_narrow);
  Tensor packed = room_for(directions * per_direction);
  for (Index unit = 0, start = 0; unit < size; unit += lanes_, start += per_vector) {
    const Index units = std::min(lanes_, size - unit);
    copy_into({directions, size, gates, abreast, units}, weights, unit * size,
              {abreast * matrix, 1, size * size, matrix, size}, packed, start * per_float,
              {per_direction * per_float, row, lanes_, size, 1});
    if (extras.size() > 0)
      copy_into({directions, abreast * units}, extras, unit, {abreast * size, 1}, packed, start + per_vector - lanes_,
                {per_direction, 1});
  }
  packed = keep(packed);
  return {packed, {}, [=, this, dtype = weights.dtype()](Builder& b) {
            const Index units = std::min(lanes_, size);
            const Index vectors = per_direction / per_vector;
            const View box{0,
                           0,
                           {directions, abreast, gates, vectors, units, size},
                           {per_direction * per_float, size, lanes_, per_vector * per_float, 1, row}};
            Value* padded = b.reshape(box_of(b, reinterpreted(packed, dtype), box),
                                      {directions * abreast, gates, vectors * units, size});
            return b.cast(b.slice(padded, 2, 0, size), DType::f32);
          }};
}

}  // namespace legato::cpu
