#include "compile/formats.hpp"

namespace legato {
namespace {

std::string model_layout(const Format& format, std::size_t rank) {
  constexpr std::array kUsual{"", "C", "NC", "NCW", "NCHW", "NCDHW"};
  std::string layout = format.model_layout.empty() && rank < kUsual.size() ? kUsual.at(rank) : format.model_layout;
  require(layout.size() == rank, "it has {} axes, so its model_layout cannot be '{}'", rank, layout);
  return layout;
}

/// For each of the caller's axes, the model's.
Axes held_order(const Format& format, int rank) {
  if (format.layout.empty()) return axis_range(0, rank);
  const std::string own = model_layout(format, rank);
  Axes order;
  for (const char letter : format.layout) order.push_back(static_cast<int>(own.find(letter)));
  require(std::ranges::is_permutation(order, axis_range(0, rank)),
          "the layout '{}' is not an order of the model's, '{}'", format.layout, own);
  return order;
}

Value* per_channel(Builder& b, const std::vector<float>& numbers, const Value* x, const Format& format,
                   std::string_view what) {
  Value* list = b.cast(b.constant(Tensor::of(numbers, {std::ssize(numbers)})), x->dtype());
  if (numbers.size() == 1) return b.reshape(list, {});
  const std::size_t axis = model_layout(format, x->rank()).find('C');
  require(axis != std::string::npos && may_equal(x->shape()[axis], std::ssize(numbers)),
          "its {} has {} numbers, which are not one for each channel of {}", what, numbers.size(), x->type);
  return b.along(list, static_cast<int>(axis), x->rank());
}

}  // namespace

Port as_held(Port port, const Format& format) {
  port.dtype = format.dtype.value_or(port.dtype);
  if (port.shape) port.shape = permuted(*port.shape, held_order(format, static_cast<int>(port.shape->size())));
  return port;
}

Value* to_model(Builder& b, Value* held, DType dtype, const Format& format) {
  Value* x = b.transpose(held, inverse(held_order(format, held->rank())));
  if (format.mean.empty() && format.scale.empty()) return b.cast(x, dtype);
  require(is_float(dtype), "the model takes {}, so it can have no mean or scale", dtype);
  require(!contains(format.scale, 0.0F), "its scale is zero");
  x = b.cast(x, dtype == DType::f64 ? dtype : DType::f32);
  if (!format.mean.empty()) x = b.sub(x, per_channel(b, format.mean, x, format, "mean"));
  if (!format.scale.empty()) x = b.mul(x, b.div(1.0, per_channel(b, format.scale, x, format, "scale")));
  return b.cast(x, dtype);
}

Value* from_model(Builder& b, Value* result, const Format& format) {
  require(format.mean.empty() && format.scale.empty(), "only inputs have a mean and a scale");
  return b.transpose(b.cast(result, format.dtype.value_or(result->dtype())), held_order(format, result->rank()));
}

}  // namespace legato
