#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Reduce;

/// Integers round down.
Value* scatter_mean(Call& n, Value* indices) {
  const DType dtype = n[0]->dtype();
  require(dtype != DType::boolean, "booleans have no mean");
  const auto wide = [&](Value* x) {
    return is_float(dtype) || dtype == DType::u64 ? n.widened(x) : n.cast(x, DType::i64);
  };
  const auto sums = [&](Value* data, Value* updates) {
    return n.make(op::ScatterND{.reduction = Reduce::sum}, {data, indices, updates});
  };
  Value* data = wide(n[0]);
  Value* updates = wide(n[2]);
  Value* total = sums(data, updates);
  Value* count = sums(n.filled(data->type, 1), n.filled(updates->type, 1));
  Value* mean = n.div(total, count);
  if (!is_float(dtype)) mean = n.sub(mean, n.cast(n.less(total, n.mul(mean, count)), mean->dtype()));
  return n.cast(mean, dtype);
}

Value* scatter_nd(Call& n, Value* indices) {
  constexpr std::array<std::optional<Reduce::Kind>, 5> kReductions{std::nullopt, Reduce::sum, Reduce::product,
                                                                   Reduce::min, Reduce::max};
  const std::size_t chosen = n.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (chosen == kReductions.size()) return scatter_mean(n, indices);
  return n.make(op::ScatterND{.reduction = kReductions.at(chosen)}, {n[0], indices, n[2]});
}

/// Along every other axis, an update keeps its own position.
Value* scatter_elements(Call& n) {
  const int rank = n[0]->rank();
  require(n[1]->rank() == rank && is_integer(n[1]->dtype()), "{} cannot index {}", n[1]->type, n[0]->type);
  const int axis = n.axis(0, rank);
  Values coordinates;
  for (int other = 0; other < rank; ++other) {
    Value* position = other == axis ? n.cast(n[1], DType::i64) : n.along(n.iota(n[1]->dim(other)), other, rank);
    coordinates.push_back(n.broadcast(position, n[1]->shape()));
  }
  return scatter_nd(n, n.stack(coordinates, -1));
}

}  // namespace

void add_scatter(Table& table) {
  table["ScatterND"] = [](Call& n) { return scatter_nd(n, n[1]); };
  table["ScatterElements"] = scatter_elements;
  table["Scatter"] = scatter_elements;
}

}  // namespace legato::onnx
