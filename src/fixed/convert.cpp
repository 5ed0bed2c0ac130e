#include "fixed/convert.hpp"

#include "embedded/legato_arithmetic.h"
#include "fixed/tables.hpp"
#include "fixed/terms.hpp"
#include "graph/elements.hpp"
#include "runtime/fixed_states.hpp"

namespace legato::fixed {
namespace {

/// The weight that stands for 1. As a power of two it keeps a sum such as a counter's exact.
constexpr double kOne = 1 << 14;

/// See `legato_rescale`.
std::int32_t gain_for(double factor) {
  constexpr int kLongestShift = 62;
  require(std::isfinite(factor), "a factor or a weight is {}", factor);
  int shift = factor == 0 ? 0 : std::min(14 - std::ilogb(factor) - LEGATO_BIAS_BITS, kLongestShift);
  if (std::abs(std::round(std::ldexp(factor, shift + LEGATO_BIAS_BITS))) > INT16_MAX) --shift;
  require(shift >= 0, "its results are too small beside its terms for 16 bits to hold both");
  return static_cast<std::int32_t>(std::lround(std::ldexp(factor, shift + LEGATO_BIAS_BITS))) * 256 + shift;
}

std::int32_t bias_for(double steps) {
  const double fine = std::round(std::ldexp(steps, LEGATO_BIAS_BITS));
  require(std::abs(fine) <= INT32_MAX, "its bias is too large beside its results for 32 bits");
  return static_cast<std::int32_t>(fine);
}

class Converter {
 public:
  explicit Converter(const Conversion& given) : given_(given), values_(given.scales.size()) {
    for (const Layer& layer : given.layers) {
      b.name = layer.name();
      values_[layer.result->id] = within([&] { return b.name; }, [&] { return convert(layer); });
    }
    for (Value* output : given.graph.outputs) {
      b.name = output->node->name;
      graph.outputs.push_back(output->known == Value::at_run
                                  ? b.mul(b.cast(values_[output->id], DType::f32), 1 / scale_of(output))
                                  : shown(output, std::identity()));
    }
    for (std::size_t i = 0; i < given.states.size(); ++i) {
      b.name = fmt::format("state '{}'", given.states[i].name);
      graph.next_states.push_back(within(
          [&] { return b.name; }, [&] { return at_scale(given.graph.next_states[i], given.states[i].scale.value()); }));
    }
    graph.prune();
    graph.compute_constants();
  }

  Graph graph;

 private:
  struct Weights {
    Value* whole;
    Value* steps;  ///< What one of each row's units stands for.
  };

  double scale_of(const Value* value) const { return given_.scales[value->id].steps; }

  /// What shows a constant, with that changed.
  template <class Change>
  Value* shown(Value* x, const Change& change) {
    return x->is_constant() ? b.constant(change(x->tensor())) : b.make(x->node->op, {shown(x->input(0), change)});
  }

  Value* at_scale(Value* x, double scale) {
    if (x->known != Value::at_run)
      return shown(x, [&](const Tensor& reals) { return to_steps(reals, static_cast<float>(scale)); });
    Value* own = values_[x->id];
    if (scale_of(x) == scale) return own;
    return summed({}, {own, number(kOne, own)}, b.scalar(DType::f64, scale / scale_of(x) / kOne),
                  b.scalar(DType::f64, 0.0));
  }

  Value* number(double whole, const Value* beside) {
    return b.with_rank(b.scalar(DType::i16, std::round(whole)), beside->rank());
  }

  /// The factor and the bias are constants of f64, in the result's steps and with its rank or none.
  Value* summed(const op::FixedSum& sum, const Values& operands, Value* factor, Value* bias) {
    const int rank = operands[0]->rank() - sum.axes;
    const auto words = [&](Value* reals, const auto& encode) {
      const Elements<double> numbers(reals->evaluate());
      Tensor encoded(DType::i32, joined(b.with_rank(reals, rank)->type.extents(), Extents(sum.axes, 1)));
      std::ranges::transform(numbers, encoded.as<std::int32_t>().begin(), encode);
      return b.constant(encoded);
    };
    return without_last(b.make(sum, joined({words(factor, gain_for), words(bias, bias_for)}, operands)), sum.axes);
  }

  Value* without_last(Value* x, int axes) { return b.reshape(x, part(x->shape(), 0, x->rank() - axes)); }

  op::Saturating limits_of(const Layer& layer) const {
    const Scale scale = given_.scales[layer.result->id];
    const auto steps = [&](double limit) {
      return static_cast<std::int32_t>(scale.may_clip
                                           ? std::clamp<double>(std::round(limit * scale.steps), INT16_MIN, INT16_MAX)
                                           : std::clamp<double>(std::round(limit * scale.steps), INT32_MIN, INT32_MAX));
    };
    return {steps(layer.low), steps(layer.high)};
  }

  Value* convert(const Layer& layer) {
    const Node& node = *layer.result->node;
    const double scale = scale_of(layer.result);
    if (layer.kind == Layer::sum) return convert_sum(layer);
    if (layer.kind == Layer::input) {
      op::Input input = *op_as<op::Input>(node.op);
      if (input.is_state) input.type.dtype = DType::i16;
      Value* x = b.make(input);
      return x->dtype() == DType::f32 ? b.make(op::ToFixed{limits_of(layer), static_cast<float>(scale)}, {x})
                                      : b.cast(x, DType::i16);
    }
    Value* x = values_[layer.operands[0]->id];
    if (layer.kind == Layer::table) {
      const Table table = design_table(layer, scale_of(layer.operands[0]), scale, given_.options);
      return b.make(table.op, {x, b.constant(table.segments)});
    }
    if (layer.kind == Layer::extreme) {
      if (op_as<op::Reduce>(node.op)) return b.make(node.op, {x});
      const auto [operands, axes] = terms_of(b, node.op, {x}, INT16_MIN);
      return without_last(b.reduce(op::Reduce::max, operands[0], axis_range(-axes, 0)), axes);
    }
    if (op_as<op::Cast>(node.op)) return x;
    Values inputs = node.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = i == 0 || moves(node.op, i) ? at_scale(inputs[i], scale) : b.constant(inputs[i]->tensor());
    return b.make(node.op, inputs);
  }

  /// Each row of weights fills its integers. An unrolled layer's steps share them.
  Weights rounded(const Node& node, std::size_t side, Value* rows, int axes) {
    const auto own = given_.layer_precisions.find(node.name);
    const bool is_narrow =
        own == given_.layer_precisions.end() ? given_.options.weight_bits == 8 : own->second == "int8";
    const auto [entry, is_new] = weights_.try_emplace({node.inputs[side], node.op.index(), side, is_narrow});
    if (!is_new && entry->second.whole->shape() == rows->shape()) return entry->second;
    const Elements<double> reals(rows->evaluate());
    const Extents shape = rows->type.extents();
    Elements<double> whole(shape);
    Elements<double> steps(part(shape, 0, shape.size() - axes));
    const Index length = reals.size() / std::max<Index>(steps.size(), 1);
    for (Index i = 0; i < reals.size(); ++i) {
      require(std::isfinite(reals[i]), "a weight is {}", reals[i]);
      steps[i / length] = std::max(steps[i / length], std::abs(reals[i]) / (is_narrow ? INT8_MAX : INT16_MAX));
    }
    for (Index i = 0; i < reals.size(); ++i) whole[i] = reals[i] == 0 ? 0 : std::round(reals[i] / steps[i / length]);
    return entry->second = {b.constant(whole.tensor().cast(is_narrow ? DType::i8 : DType::i16)),
                            b.constant(steps.tensor())};
  }

  Value* convert_sum(const Layer& layer) {
    const Node* core = layer.core ? layer.core->node : nullptr;
    Values inputs = core ? core->inputs : layer.operands;
    for (Value*& input : inputs) input = input->is_constant() ? b.constant(input->tensor()) : values_[input->id];
    Terms terms = core ? terms_of(b, core->op, inputs) : Terms{inputs};
    Values& operands = terms.operands;
    const double first = scale_of(layer.operands.front());
    const double last = scale_of(layer.operands.back());
    const auto* binary = core ? op_as<op::Binary>(core->op) : nullptr;

    Value* unit = nullptr;  // What 1 in the sum stands for.
    if (binary && binary->kind != op::Binary::mul) {
      const double coarser = std::min(first, last);
      const double sign = binary->kind == op::Binary::sub ? -1 : 1;
      operands = {operands[0], number(kOne * coarser / first, operands[0]), operands[1],
                  number(sign * kOne * coarser / last, operands[1])};
      unit = b.scalar(DType::f64, 1 / (kOne * coarser));
    } else if (layer.operands.size() == 2) {
      unit = b.scalar(DType::f64, 1 / (first * last));
    } else if (operands.size() == 1) {
      const Shape& shape = operands[0]->shape();
      operands.push_back(b.with_rank(b.filled({DType::i16, part(shape, shape.size() - terms.axes, shape.size())}, kOne),
                                     operands[0]->rank()));
      unit = b.scalar(DType::f64, 1 / (kOne * first));
    } else {
      const std::size_t side = operands[0]->is_constant() ? 0 : 1;
      const Weights weights = rounded(*core, side, operands[side], terms.axes);
      operands = {operands[1 - side], weights.whole};
      unit = b.div(weights.steps, first);
    }
    const double scale = scale_of(layer.result);
    return summed({limits_of(layer), terms.axes}, operands, b.mul(b.mul(unit, b.constant(layer.factor)), scale),
                  b.mul(b.constant(layer.bias), scale));
  }

  const Conversion& given_;
  Builder b{graph};
  Values values_;
  std::map<std::tuple<const Value*, std::size_t, std::size_t, bool>, Weights> weights_;
};

}  // namespace

Graph convert(const Conversion& given) { return std::move(Converter(given).graph); }

}  // namespace legato::fixed
