#pragma once

#include "graph/graph.hpp"

namespace legato {

/// Adds nodes to a graph with NumPy's conventions: ranks are aligned, and axes may count from the
/// end. It adds none that does nothing, and folds shape arithmetic as it goes.
class Builder {
 public:
  /// A value, or a number that takes the other operand's element type.
  struct Operand {
    Value* value = nullptr;
    double number = 0;
    Operand(Value* v) : value(v) {}   // NOLINT(google-explicit-constructor)
    Operand(double n) : number(n) {}  // NOLINT(google-explicit-constructor)
  };

  explicit Builder(Graph& graph) : graph_(graph) {}

  /// The name of the nodes added from now on.
  std::string name;

  Node& node(Op op, Values inputs) { return graph_.add(std::move(op), std::move(inputs), name); }
  Value* make(Op op, Values inputs = {});

  Value* constant(Tensor tensor) { return make(op::Constant{std::move(tensor)}); }
  Value* scalar(DType dtype, double number) { return constant(Tensor::scalar(number).cast(dtype)); }
  /// A size as a scalar of any type.
  Value* scalar(DType dtype, const Dim& size);
  Value* sizes(const Shape& list) { return make(op::Dims{{DType::i64, {std::ssize(list)}}, list}); }
  Value* iota(const Dim& count, DType dtype = DType::i64) { return cast(make(op::Iota{count}), dtype); }
  Value* filled(const Type& type, double number) { return broadcast(scalar(type.dtype, number), type.shape); }

  Value* unary(op::Unary::Kind kind, Value* x) { return make(op::Unary(kind), {x}); }
  Value* binary(op::Binary::Kind kind, Operand a, Operand b);
  Value* add(Operand a, Operand b) { return binary(op::Binary::add, a, b); }
  Value* sub(Operand a, Operand b) { return binary(op::Binary::sub, a, b); }
  Value* mul(Operand a, Operand b) { return binary(op::Binary::mul, a, b); }
  Value* div(Operand a, Operand b) { return binary(op::Binary::div, a, b); }
  Value* min(Operand a, Operand b) { return binary(op::Binary::min, a, b); }
  Value* max(Operand a, Operand b) { return binary(op::Binary::max, a, b); }
  Value* less(Operand a, Operand b) { return binary(op::Binary::less, a, b); }
  Value* equal(Operand a, Operand b) { return binary(op::Binary::equal, a, b); }
  Value* logical_not(Value* x) { return equal(x, 0.0); }
  Value* clamp(Value* x, Operand low, Operand high) { return min(max(x, low), high); }
  Value* select(Value* condition, Operand a, Operand b);
  Value* cast(Value* x, DType dtype) { return x->dtype() == dtype ? x : make(op::Cast(dtype), {x}); }
  /// For a result of several steps, which the 16-bit floats would round at each.
  Value* widened(Value* x) { return is_float(x->dtype()) && size_of(x->dtype()) == 2 ? cast(x, DType::f32) : x; }
  /// Likewise, but integers too become reals, of a type that holds them as well as any.
  Value* as_real(Value* x);

  Value* reshape(Value* x, Shape shape);
  /// Puts axes of length 1 in front until it has the rank.
  Value* with_rank(Value* x, int rank);
  Value* flattened(Value* x) { return reshape(x, {product(x->shape())}); }
  Value* insert_axis(Value* x, int axis);
  Value* remove_axis(Value* x, int axis);
  /// Makes a vector run along `axis` of a tensor of the given rank.
  Value* along(Value* vector, int axis, int rank);
  Value* transpose(Value* x, const Axes& order);
  Value* move_axis(Value* x, int from, int to);
  Value* broadcast(Value* x, const Shape& shape);
  /// Along one axis, repeats each element `each` times and the result `whole` times.
  Value* repeat(Value* x, int axis, const Dim& whole, const Dim& each);
  Value* slice(Value* x, int axis, const Dim& start, const Dim& count, Index step = 1);
  /// One position along an axis, without that axis.
  Value* pick(Value* x, int axis, const Dim& position) { return remove_axis(slice(x, axis, position, 1), axis); }
  Value* reverse(Value* x, int axis) { return slice(x, axis, x->dim(axis) - 1, x->dim(axis), -1); }
  Value* concat(Values parts, int axis);
  /// Joins tensors of one shape along a new axis.
  Value* stack(Values parts, int axis);
  Value* pad(Value* x, int axis, const Dim& before, const Dim& after, op::Pad::Mode mode = op::Pad::zeros);
  Value* gather(Value* data, Value* indices, int axis);
  /// Picks along `axis` separately for each position of the other axes, which both tensors share.
  Value* gather_along(Value* data, Value* indices, int axis);
  /// Like `gather` on axis 0 with a vector of indices, the other way round.
  Value* scatter(Value* data, Value* indices, Value* updates, std::optional<op::Reduce::Kind> reduction = {});

  Value* matmul(Value* a, Value* b);
  /// Keeps the axes, with length 1.
  Value* reduce(op::Reduce::Kind kind, Value* x, Axes axes);
  Value* mean(Value* x, const Axes& axes);

 private:
  Values aligned(std::initializer_list<Operand> operands);
  Graph& graph_;
};

/// The number in a constant of one element.
std::optional<double> single_value(Value& value);
/// The constant that a value only shows, though its shape may be open. Null if there is none.
Value* shown_constant(Value* value);

/// Whether a value only shows a constant that is all zeros.
bool is_zeros(Value* value);

/// An axis counted from the front. Throws if it does not exist at that rank.
int absolute_axis(Index axis, int rank);

}  // namespace legato
