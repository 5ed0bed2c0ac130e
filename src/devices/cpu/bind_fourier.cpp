#include <numbers>

#include "devices/cpu/binder.hpp"

namespace legato::cpu {

namespace {

Tensor roots_of_unity(Index length, bool inverse) {
  Elements<float> roots(Extents{2, length / 2});
  for (Index i = 0; i < length / 2; ++i) {
    const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
    roots[i] = static_cast<float>(std::cos(angle));
    roots[length / 2 + i] = static_cast<float>(std::sin(angle));
  }
  return roots.tensor();
}

}  // namespace

bool Binder::bind(const op::Dft& op) {
  const int axis = source(0)->rank() - 2;
  const Index length = input(0).extents[axis];
  if (input_type(0) != DType::f32 || length < FourierParams::kShortest || !std::has_single_bit<std::uint64_t>(length) ||
      op.bins.value() > length)
    return false;

  const View twiddles = schedule_.constant(roots_of_unity(length, op.inverse));
  const bool is_halved =
      input(0).extents.back() == 1 && length >= 2 * FourierParams::kShortest && op.bins.value() <= length / 2 + 1;
  const Address half_twiddles =
      is_halved ? schedule_.buffer(schedule_.constant(roots_of_unity(length / 2, op.inverse))).address : Address();
  const View x = lines(0, axis, axis + 1);
  PerAxis extents = x.extents;
  extents.back() = 2;
  const View y = schedule_.allocate(DType::f32, extents, with_innermost(axis_range(0, axis + 2), axis, axis + 1));
  const auto encode = [=](const Task&, Encoder& encoder) {
    const Address imaginary = x.extents.back() == 2 ? encoder.address(x.sliced(axis + 1, 1, 1)) : Address();
    encoder.need_temporary(2 * length);
    encoder.step(FourierParams{encoder.address(x), imaginary, encoder.address(y),
                               encoder.table(loops_over(axis_range(0, axis), x, y)), length, encoder.address(twiddles),
                               half_twiddles});
  };
  schedule_.add({.reads = {x}, .writes = {y}, .encode = encode, .work = y.size() * 32});
  return define(y.sliced(axis, 0, op.bins.value()));
}

}  // namespace legato::cpu
