// Rules that bring operators into the forms that one family of product kernels serves well.
#include <ranges>

#include "graph/patterns.hpp"
#include "rewrite/affine.hpp"
#include "rewrite/axes.hpp"
#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

/// Rows of this many columns fill a vector, whichever operand they come from.
constexpr Index kWideEnough = 16;

/// W x = (x' W')', so that the weights are the operand that gets packed.
Value* weights_on_the_right(Builder& b, Value* y) {
  if (!y->made_by<op::MatMul>() || y->dtype() != y->input(0)->dtype() || !y->input(0)->is_constant() ||
      y->dim(-1).lowest() >= kWideEnough)
    return nullptr;
  return swap_last_axes(b, b.matmul(swap_last_axes(b, y->input(1)), swap_last_axes(b, y->input(0))));
}

/// Products of 16-bit floats are summed in f32, and rounded once.
Value* widen_halves(Builder& b, Value* y) {
  if (!column_axis(y) || (y->dtype() != DType::f16 && y->dtype() != DType::bf16)) return nullptr;
  return b.cast(b.make(y->node->op, {b.cast(y->input(0), DType::f32), b.cast(y->input(1), DType::f32)}), y->dtype());
}

/// Exporters write a convolution along one axis as one over an image that is a single column.
Value* drop_single_column(Builder& b, Value* y) {
  const auto* conv = y->made_by<op::Conv>();
  if (!conv || conv->windows.size() < 2 || y->input(0)->dim(-1) != 1 || y->dim(-1) != 1 ||
      conv->windows.back().size > 1 || conv->windows.back().before != 0)
    return nullptr;
  op::Conv narrow = *conv;
  narrow.windows.pop_back();
  return b.reshape(b.make(narrow, {b.remove_axis(y->input(0), -1), b.remove_axis(y->input(1), -1)}), y->shape());
}

/// A convolution does a bias, a slope or a limit in passing only if nothing rearranges its result first, as the other
/// rules here do.
Value* before_rearranging(Builder& b, Value* y) {
  const auto* binary = y->made_by<op::Binary>();
  const auto match = binary ? match_constant(y, binary->kind) : std::nullopt;
  constexpr std::array kInPassing{op::Binary::add, op::Binary::leaky, op::Binary::max, op::Binary::min};
  if (!match || !contains(kInPassing, binary->kind) || match->variable->shape() != y->shape()) return nullptr;
  Value* constant = match->constant;
  std::vector<Node*> moves;
  Value* x = match->variable;
  for (; x->users <= 1 && (x->made_by<op::Reshape>() || x->made_by<op::Transpose>() || x->made_by<op::Slice>());
       x = x->input(0))
    moves.push_back(x->node);
  const Value* product = x;
  while (product->users <= 1 && product->made_by<op::Binary>() && product->input(1)->is_constant())
    product = product->input(0);
  if (moves.empty() || x->users > 1 || !product->made_by<op::Conv>()) return nullptr;

  // The constant goes back through each move, and stays of length 1 wherever it can.
  for (const Node* move : moves) {
    const Shape& from = move->inputs[0]->shape();
    const Shape& to = move->outputs[0].shape();
    if (const auto* transpose = op_as<op::Transpose>(move->op)) {
      constant = b.transpose(constant, inverse(transpose->order));
    } else if (const auto* slice = op_as<op::Slice>(move->op)) {
      if (constant->dim(slice->axis) != 1) return nullptr;
    } else {
      const auto same = std::ranges::mismatch(from, to);
      const auto first = same.in1 - from.begin();
      const auto tail = std::mismatch(from.rbegin(), from.rend() - first, to.rbegin(), to.rend() - first);
      const Shape split(same.in1, tail.first.base());
      const Shape joined_axes(same.in2, tail.second.base());
      const Shape before = part(constant->shape(), 0, first);
      const Shape after = part(constant->shape(), first + joined_axes.size(), to.size());
      const bool varies = legato::product(part(constant->shape(), first, first + joined_axes.size())) != 1;
      if (varies && !legato::product(split).is_constant()) return nullptr;
      if (varies) constant = b.broadcast(constant, joined(joined(before, joined_axes), after));
      constant = b.reshape(constant, joined(joined(before, varies ? split : Shape(split.size(), 1)), after));
    }
  }
  if (!is_per_column(constant, product)) return nullptr;
  x = b.binary(binary->kind, x, constant);
  for (const Node* move : moves | std::views::reverse) x = b.make(move->op, {x});
  return x;
}

/// A transposed convolution of stride s is an ordinary one that makes s outputs at each position.
Value* transposed_as_conv(Builder& b, Value* y) {
  const auto* transposed = y->made_by<op::ConvTranspose>();
  if (!transposed) return nullptr;
  const Dim groups = transposed->groups;
  const auto count = static_cast<int>(transposed->windows.size());
  const int channels = transposed->channel_axis(y->rank());

  // [groups, outputs, inputs, taps...], where each stride's phases join the outputs from outside.
  Value* weights = b.move_axis(split_axis(b, y->input(1), 0, groups, floor_div(y->input(1)->dim(0), groups)), 1, 2);
  op::Conv conv{{transposed->windows}, transposed->groups};
  Shape skipped(count);
  for (int i = count - 1; i >= 0; --i) {
    op::Window& window = conv.windows[i];
    const Index phases = std::exchange(window.stride, 1);
    const int axis = 3 + i;
    if (phases > 1) {
      weights = join_axes(b, b.pad(b.insert_axis(weights, axis + 1), axis + 1, 0, window.dilation - 1), axis);
      window.size = ceil_div(window.span(), phases).value();
      window.dilation = 1;
      weights = b.slice(b.pad(weights, axis, 0, phases), axis, 0, window.size * phases);
      weights = join_axes(b, b.move_axis(split_axis(b, weights, axis, window.size, phases), axis + 1, 1), 1);
    }
    weights = b.reverse(weights, axis);
    const Dim first = floor_div(window.before, phases);
    skipped[i] = window.before - first * phases;
    window.count = ceil_div(skipped[i] + window.count, phases);
    window.before = window.span() - 1 - first;
  }

  Value* result = b.make(conv, {y->input(0), join_axes(b, weights, 0)});
  for (int i = 0; i < count; ++i) {
    const op::Window& window = transposed->windows[i];
    if (window.stride == 1) continue;
    const Dim per_group = floor_div(result->dim(channels), groups);
    result = split_axis(b, result, channels, groups, per_group);
    result = split_axis(b, result, channels + 1, window.stride, floor_div(per_group, window.stride));
    result = join_axes(b, b.move_axis(result, channels + 1, channels + 3 + i), channels);
    result = b.slice(join_axes(b, result, channels + 1 + i), channels + 1 + i, skipped[i], window.count);
  }
  return result;
}

/// With few output channels most lanes would idle, so neighbouring positions become further channels.
Value* widen_narrow_conv(Builder& b, Value* y) {
  const auto* conv = y->made_by<op::Conv>();
  if (!conv || !is_float(y->dtype()) || conv->groups > 1 || !y->input(1)->is_constant() || y->input(1)->dim(0) == 0)
    return nullptr;
  const op::Window& narrow = conv->windows.back();
  const Index copies = kWideEnough / y->input(1)->dim(0).value();
  const Index size = narrow.size + (copies - 1) * narrow.stride;
  const bool pays = copies > 1 && 2 * copies * narrow.size >= 3 * size;
  if (!pays || narrow.dilation > 1 || narrow.count.highest() < static_cast<double>(4 * copies)) return nullptr;

  Values shifted;
  for (Index i = 0; i < copies; ++i)
    shifted.push_back(b.pad(y->input(1), -1, i * narrow.stride, (copies - 1 - i) * narrow.stride));
  op::Conv wide = *conv;
  wide.windows.back() = {size, narrow.stride * copies, 1, narrow.before, ceil_div(narrow.count, copies)};
  Value* result = b.make(wide, {y->input(0), b.concat(shifted, 0)});
  const int channels = conv->channel_axis(y->rank());
  result = b.move_axis(split_axis(b, result, channels, copies, y->dim(channels)), channels, -1);
  return b.slice(join_axes(b, result, -2), -1, 0, narrow.count);
}

/// With one column, a product would use one lane and wait for each term in turn.
Value* one_column_as_sum(Builder& b, Value* y) {
  const auto axis = column_axis(y);
  if (!axis || y->dim(*axis) != 1 || y->dtype() != DType::f32 || !y->input(1)->is_constant()) return nullptr;
  Value* x = y->input(0);
  const Dim& depth = x->dim(*axis);
  if (depth.lowest() < 4 * kWideEnough || product(y->input(1)->shape()) != depth) return nullptr;
  const auto* conv = y->made_by<op::Conv>();
  const auto is_plain = [](const op::Window& window) { return window.stride == 1 && window.before == 0; };
  Shape shape = x->shape();
  shape[*axis] = 1;
  if (shape != y->shape() || (conv ? !std::ranges::all_of(conv->windows, is_plain) : !y->made_by<op::MatMul>()))
    return nullptr;
  return b.reduce(op::Reduce::sum, b.mul(x, b.along(y->input(1), *axis, x->rank())), {*axis});
}

/// Exporters of JAX and TensorFlow write a look-up as the product of a one-hot row with the table.
Value* one_hot_as_gather(Builder& b, Value* y) {
  if (!y->made_by<op::MatMul>() || y->dtype() != DType::f32 || !y->input(1)->is_constant()) return nullptr;
  const Dim& depth = y->input(0)->dim(-1);
  const Value* hot = behind_reshapes(y->input(0));
  while (hot->made_by<op::Cast>()) hot = hot->input(0);
  const auto match = match_constant(hot, op::Binary::equal);
  if (!match || match->variable->dtype() != DType::i32 || match->variable->dim(-1) != 1 ||
      product(match->constant->shape()) != depth || match->constant->dim(-1) != depth ||
      product(y->input(1)->shape()) != depth * y->dim(-1) ||
      !is_zeros(b.sub(b.flattened(match->constant), b.iota(depth, DType::i32))))
    return nullptr;
  // A number that is not in the table gets a last row of zeros.
  Value* table = b.pad(b.reshape(y->input(1), {depth, y->dim(-1)}), 0, 0, 1);
  return b.reshape(b.gather(table, b.clamp(match->variable, -1.0, static_cast<double>(depth.value())), 0), y->shape());
}

/// sum(q * k) over the last axis, where one q meets many rows of k, is a matrix product.
Value* sum_as_product(Builder& b, Value* y) {
  const auto* sum = y->made_by<op::Reduce>();
  if (!sum || sum->kind != op::Reduce::sum || sum->first + 1 != y->rank() || y->rank() < 2) return nullptr;
  const Value* terms = y->input(0);
  const auto* multiply = terms->made_by<op::Binary>();
  if (!multiply || multiply->kind != op::Binary::mul || terms->users > 1 || !is_float(y->dtype())) return nullptr;
  Value* q = terms->input(0);
  Value* k = terms->input(1);
  if (k->dim(-2) == 1) std::swap(q, k);
  if (q->is_constant()) return nullptr;
  if (q->dim(-2) != 1 || k->dim(-2).highest() < kWideEnough || q->dim(-1) != k->dim(-1)) return nullptr;
  return swap_last_axes(b, b.matmul(q, swap_last_axes(b, k)));
}

}  // namespace

std::vector<Rule> product_rules() {
  return {{"weights_on_the_right", weights_on_the_right},
          {"drop_single_column", drop_single_column},
          {"before_rearranging", before_rearranging},
          {"transposed_as_conv", transposed_as_conv}};
}

std::vector<Rule> vector_product_rules() {
  return joined(joined({{"widen_halves", widen_halves}}, product_rules()), {{"one_column_as_sum", one_column_as_sum},
                                                                            {"widen_narrow_conv", widen_narrow_conv},
                                                                            {"one_hot_as_gather", one_hot_as_gather},
                                                                            {"sum_as_product", sum_as_product}});
}

}  // namespace legato
