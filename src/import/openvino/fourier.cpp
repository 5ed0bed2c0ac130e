// Fourier transforms. Complex numbers lie along a last axis of length 2.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

enum Kind : std::uint8_t { forward, backward, from_real, to_real };

Value* along_axis(Call& n, Value* x, Index axis, const Dim& length, Kind kind) {
  Value* given = n.is_negative(length) ? nullptr : n.scalar(DType::i64, length);
  return via(n, "DFT", {x, given, integer_list(n, {axis})},
             {{"inverse", Index{kind == backward || kind == to_real}}, {"onesided", Index{kind >= from_real}}});
}

/// The last axis that is named is the one along which only half of a real signal's spectrum is kept.
template <Kind kind>
Value* transform(Call& n) {
  Value* x = kind == from_real ? n.insert_axis(n[0], -1) : n[0];
  Extents axes = n.integers_of(1);
  for (Index& axis : axes) axis = absolute_axis(axis, x->rank() - 1);
  const Shape lengths = n.has(2) ? n.sizes_of(2) : Shape(axes.size(), -1);
  require(!axes.empty() && lengths.size() == axes.size(), "the signal sizes {} do not fit the axes {}", lengths, axes);
  if (kind != to_real) x = along_axis(n, x, axes.back(), lengths.back(), kind);
  for (std::size_t i = 0; i + 1 < axes.size(); ++i)
    x = along_axis(n, x, axes[i], lengths[i], kind == forward || kind == from_real ? forward : backward);
  return kind == to_real ? n.remove_axis(along_axis(n, x, axes.back(), lengths.back(), kind), -1) : x;
}

/// The window, in the middle of a frame.
Value* taper(Call& n) {
  require_rank(n[1], 1);
  const Dim missing = n.size_of(2) - n[1]->dim(0);
  return n.pad(n[1], 0, floor_div(missing, 2), missing - floor_div(missing, 2));
}

Value* short_time(Call& n) {
  Value* y = via(n, "STFT", {n.with_rank(n[0], 2), n[3], taper(n), n[2]});
  if (n.flag("transpose_frames")) y = n.move_axis(y, 1, 2);
  return n[0]->rank() == 1 ? n.remove_axis(y, 0) : y;
}

Value* inverse_short_time(Call& n) {
  const Index size = n.integer_of(2);
  const Index hop = n.integer_of(3);
  Value* frames = n.remove_axis(along_axis(n, n.with_rank(n[0], 4), 1, size, to_real), -1);
  if (n.flag("normalized")) frames = n.mul(frames, n.unary(op::Unary::sqrt, n.scalar(frames->dtype(), Dim(size))));
  const auto overlapped = [&](Value* x, Value* weights) {
    return via(n, "ConvTranspose", {x, weights}, {{"strides", Extents{hop}}});
  };
  Value* window = taper(n);
  Value* diagonal = n.select(n.equal(n.along(n.iota(size), 0, 3), n.iota(size)), window, 0.0);
  Value* cover =
      overlapped(n.filled({frames->dtype(), {1, 1, frames->dim(2)}}, 1), n.with_rank(n.mul(window, window), 3));
  Value* y = n.remove_axis(n.select(n.equal(cover, 0.0), 0.0, n.div(overlapped(frames, diagonal), cover)), 1);

  const Index margin = n.flag("center") ? size / 2 : 0;
  const Dim length = n.has(4) ? n.size_of(4) : y->dim(1) - 2 * margin;
  y = filled_up(n, n.slice(y, 1, margin, min(length, y->dim(1) - margin)), 1, length, 0);
  return n[0]->rank() == 3 ? n.remove_axis(y, 0) : y;
}

}  // namespace

void add_fourier(Table& table) {
  table["openvino.DFT"] = transform<forward>;
  table["openvino.IDFT"] = transform<backward>;
  table["openvino.RDFT"] = transform<from_real>;
  table["openvino.IRDFT"] = transform<to_real>;
  table["openvino.STFT"] = short_time;
  table["openvino.ISTFT"] = inverse_short_time;
}

}  // namespace legato::openvino
