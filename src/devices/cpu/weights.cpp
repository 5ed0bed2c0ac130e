#include "devices/cpu/weights.hpp"

#include <cstring>

namespace legato::cpu {
namespace {

void copy_floats(const PerAxis& extents, const Tensor& from, Index from_offset, const PerAxis& from_strides,
                 const AlignedBytes& to, Index to_offset, const PerAxis& to_strides) {
  constexpr Index kSize = sizeof(float);
  copy_elements(DType::f32, extents, from.data() + from_offset * kSize, from_strides, to.data() + to_offset * kSize,
                to_strides);
}

}  // namespace

View as_matrices(const op::MatMul&, const View& weights) {
  const Lines lines(weights.extents, weights.rank() - 2, weights.rank() - 1);
  return weights.refined({lines.outer, 1, lines.length, lines.inner});
}

View as_matrices(const op::Conv& conv, const View& weights) {
  const Lines lines(weights.extents, 1, 2);
  const Index groups = is_depthwise(conv, weights.extents) ? 1 : conv.groups;
  return weights.refined({groups, lines.outer / groups, lines.length, lines.inner}).transposed({0, 3, 2, 1});
}

AlignedBytes WeightStore::room_for(Index floats) { return AlignedBytes(floats * Index{sizeof(float)} + kSlack); }

const float* WeightStore::keep(AlignedBytes packed) {
  constexpr Index kHashedBytes = 4096;
  const std::string_view start(reinterpret_cast<const char*>(packed.data()), std::min(packed.size(), kHashedBytes));
  const std::size_t key = std::hash<std::string_view>()(start);
  const auto [first, last] = blocks_.equal_range(key);
  auto found = std::find_if(first, last, [&](const auto& entry) {
    return entry.second.size() == packed.size() && std::memcmp(entry.second.data(), packed.data(), packed.size()) == 0;
  });
  if (found == last) found = blocks_.emplace(key, std::move(packed));
  return reinterpret_cast<const float*>(found->second.data());
}

const float* WeightStore::pack_matrices(const Tensor& tensor, const View& matrices) {
  const Index depth = matrices.extents[2];
  const Index rows = matrices.extents[1] * depth;
  const Index columns = matrices.extents[3];
  const Index size = packed_size(rows, columns, false);
  AlignedBytes packed = room_for(matrices.extents[0] * size);
  for (Index column = 0; column < columns; column += panel_width_) {
    const View panel = matrices.sliced(3, column, std::min(panel_width_, columns - column));
    const Index width = round_up(panel.extents[3], lanes_);
    copy_floats(panel.extents, tensor, panel.offset, panel.strides, packed, column * rows,
                {size, depth * width, width, 1});
  }
  return keep(std::move(packed));
}

const float* WeightStore::pack_columns(const Tensor& values, Index columns) {
  AlignedBytes packed = room_for(columns);
  copy_floats({columns}, values, 0, {values.size() == 1 ? 0 : 1}, packed, 0, {1});
  return keep(std::move(packed));
}

Index WeightStore::side_by_side(Index directions, Index size) const {
  Index count = std::clamp<Index>(lanes_ / std::max<Index>(size, 1), 1, directions);
  while (directions % count != 0) --count;
  return count;
}

const float* WeightStore::pack_recurrent(const Tensor& weights, const Tensor& extras, Index gates, Index abreast) {
  const Index directions = weights.shape()[0] / abreast;
  const Index size = weights.shape()[2];
  const Index matrix = gates * size * size;
  const Index row = gates * lanes_;
  const Index per_direction = round_up(size, lanes_) * (size + 1) * gates;
  AlignedBytes packed = room_for(directions * per_direction);
  for (Index unit = 0; unit < size; unit += lanes_) {
    const Index units = std::min(lanes_, size - unit);
    const Index start = unit * (size + 1) * gates;
    copy_floats({directions, size, gates, abreast, units}, weights, unit * size,
                {abreast * matrix, 1, size * size, matrix, size}, packed, start, {per_direction, row, lanes_, size, 1});
    if (extras.size() > 0)
      copy_floats({directions, abreast * units}, extras, unit, {abreast * size, 1}, packed,
                  start + size * row + 2 * lanes_, {per_direction, 1});
  }
  return keep(std::move(packed));
}

}  // namespace legato::cpu
