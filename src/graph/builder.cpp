#include "graph/builder.hpp"

#include "graph/elements.hpp"
#include "graph/sizes.hpp"

namespace legato {

int absolute_axis(Index axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} does not exist in a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::optional<double> single_value(Value& value) {
  if (!value.is_constant() || product(value.shape()) != 1) return {};
  return value.tensor().cast(DType::f64).as<double>()[0];
}

Value* shown_constant(Value* value) {
  while (!value->is_constant() && value->node->inputs.size() == 1 && moves(value->node->op, 0)) value = value->input(0);
  return value->is_constant() ? value : nullptr;
}

bool is_zeros(Value* value) {
  Value* constant = shown_constant(value);
  return constant && std::ranges::all_of(Elements<double>(constant->tensor()), [](double x) { return x == 0; });
}

Value* Builder::make(Op op, Values inputs) {
  Node& made = node(std::move(op), std::move(inputs));
  Value* value = made.output();
  if (value->is_constant()) return value;
  value->sizes = derive_sizes(made);
  if (!value->sizes || op_as<op::Dims>(made.op)) return value;
  // Arithmetic on a scalar input stays as it is; else each new value of it would need a new plan.
  if (value->known == Value::at_run && !std::ranges::all_of(*value->sizes, &Dim::is_constant)) return value;
  return make(op::Dims{value->type, *value->sizes});
}

Value* Builder::scalar(DType dtype, const Dim& size) { return cast(make(op::Dims{{DType::i64, {}}, {size}}), dtype); }

Values Builder::aligned(std::initializer_list<Operand> operands) {
  int rank = 0;
  DType dtype = DType::f32;
  for (const Operand& operand : operands) {
    if (operand.value == nullptr) continue;
    rank = std::max(rank, operand.value->rank());
    dtype = operand.value->dtype();
  }
  Values values;
  for (const Operand& operand : operands)
    values.push_back(with_rank(operand.value ? operand.value : scalar(dtype, operand.number), rank));
  return values;
}

Value* Builder::binary(op::Binary::Kind kind, Operand a, Operand b) { return make(op::Binary(kind), aligned({a, b})); }

Value* Builder::select(Value* condition, Operand a, Operand b) {
  return make(op::Select(), aligned({condition, a, b}));
}

Value* Builder::as_real(Value* x) {
  return is_float(x->dtype()) ? widened(x) : cast(x, size_of(x->dtype()) <= 2 ? DType::f32 : DType::f64);
}

Value* Builder::reshape(Value* x, Shape shape) {
  if (x->shape() == shape) return x;
  if (x->made_by<op::Reshape>() && product(x->shape()) == product(shape)) return reshape(x->input(0), std::move(shape));
  return make(op::Reshape(std::move(shape)), {x});
}

Value* Builder::with_rank(Value* x, int rank) {
  require(x->rank() <= rank, "{} has more than {} axes", x->type, rank);
  return reshape(x, joined(Shape(rank - x->rank(), 1), x->shape()));
}

Value* Builder::insert_axis(Value* x, int axis) {
  Shape shape = x->shape();
  shape.insert(shape.begin() + absolute_axis(axis, x->rank() + 1), 1);
  return reshape(x, shape);
}

Value* Builder::remove_axis(Value* x, int axis) {
  axis = absolute_axis(axis, x->rank());
  require(may_equal(x->dim(axis), 1), "axis {} of {} is not of length 1", axis, x->type);
  Shape shape = x->shape();
  shape.erase(shape.begin() + axis);
  return reshape(x, shape);
}

Value* Builder::along(Value* vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[absolute_axis(axis, rank)] = product(vector->shape());
  return reshape(vector, shape);
}

Value* Builder::transpose(Value* x, const Axes& order) {
  return order == axis_range(0, x->rank()) ? x : make(op::Transpose(order), {x});
}

Value* Builder::move_axis(Value* x, int from, int to) {
  from = absolute_axis(from, x->rank());
  Axes order = axis_range(0, x->rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + absolute_axis(to, x->rank()), from);
  return transpose(x, order);
}

Value* Builder::broadcast(Value* x, const Shape& shape) {
  x = with_rank(x, static_cast<int>(shape.size()));
  return x->shape() == shape ? x : make(op::Broadcast(shape), {x});
}

Value* Builder::repeat(Value* x, int axis, const Dim& whole, const Dim& each) {
  const auto with_axis_as = [&](const Shape& lengths) {
    return joined(joined(part(x->shape(), 0, axis), lengths), part(x->shape(), axis + 1, x->rank()));
  };
  const Dim& length = x->dim(axis);
  Value* repeated = broadcast(reshape(x, with_axis_as({1, length, 1})), with_axis_as({whole, length, each}));
  return reshape(repeated, with_axis_as({whole * length * each}));
}

Value* Builder::slice(Value* x, int axis, const Dim& start, const Dim& count, Index step) {
  axis = absolute_axis(axis, x->rank());
  if (count == 1) step = 1;
  return start == 0 && step == 1 && count == x->dim(axis) ? x : make(op::Slice(axis, start, count, step), {x});
}

Value* Builder::concat(Values parts, int axis) {
  require(!parts.empty(), "there is nothing to join");
  Value* first = parts.front();
  axis = absolute_axis(axis, first->rank());
  std::erase_if(parts, [&](const Value* part) { return part->rank() == first->rank() && part->dim(axis) == 0; });
  if (parts.size() <= 1) return parts.empty() ? first : parts.front();
  return make(op::Concat{axis}, std::move(parts));
}

Value* Builder::stack(Values parts, int axis) {
  for (Value*& piece : parts) piece = insert_axis(piece, axis);
  return concat(std::move(parts), axis);
}

Value* Builder::pad(Value* x, int axis, const Dim& before, const Dim& after, op::Pad::Mode mode) {
  return before == 0 && after == 0 ? x : make(op::Pad{absolute_axis(axis, x->rank()), before, after, mode}, {x});
}

Value* Builder::gather(Value* data, Value* indices, int axis) {
  return make(op::Gather(absolute_axis(axis, data->rank())), {data, indices});
}

Value* Builder::gather_along(Value* data, Value* indices, int axis) {
  require(data->rank() == indices->rank(), "the ranks of {} and {} differ", data->type, indices->type);
  const int last = data->rank() - 1;
  Value* picked = make(op::Gather(last, last), {move_axis(data, axis, last), move_axis(indices, axis, last)});
  return move_axis(picked, last, axis);
}

Value* Builder::scatter(Value* data, Value* indices, Value* updates, std::optional<op::Reduce::Kind> reduction) {
  return make(op::ScatterND{.reduction = reduction}, {data, insert_axis(indices, -1), updates});
}

Value* Builder::matmul(Value* a, Value* b) {
  require(a->rank() > 0 && b->rank() > 0, "cannot multiply {} by {}", a->type, b->type);
  if (b->rank() == 1) return remove_axis(matmul(a, insert_axis(b, 1)), -1);
  if (a->rank() == 1) return remove_axis(matmul(insert_axis(a, 0), b), -2);
  return make(op::MatMul(), aligned({a, b}));
}

Value* Builder::reduce(op::Reduce::Kind kind, Value* x, Axes axes) {
  for (int& axis : axes) axis = absolute_axis(axis, x->rank());
  std::erase_if(axes, [&](int axis) { return x->dim(axis) == 1; });
  for (int last = x->rank(); last > 0; --last) {
    int first = last;
    while (contains(axes, first - 1)) --first;
    if (first == last) continue;
    x = make(op::Reduce{{first, last}, kind}, {x});
    last = first;
  }
  return x;
}

Value* Builder::mean(Value* x, const Axes& axes) {
  Value* total = reduce(op::Reduce::sum, x, axes);
  Dim count = 1;
  for (int axis = 0; axis < x->rank(); ++axis)
    if (total->dim(axis) != x->dim(axis)) count = count * x->dim(axis);
  return count == 1 ? total : div(total, scalar(x->dtype(), count));
}

}  // namespace legato
