// Layers that work element by element.
#include <charconv>
#include <cmath>

#include "graph/sizes.hpp"
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

using op::Binary;
using op::Unary;

/// The inputs, ready for NumPy's broadcasting.
Values operands(Call& n, std::size_t count) {
  enum Rule : std::uint8_t { numpy, paddle };
  require(n.input_count() == count, "it takes {} inputs, not {}", count, n.input_count());
  Values inputs = n.all_inputs();
  const std::size_t rule = n.choice("auto_broadcast", {"numpy", "pdpd", "none", "explicit"});
  const Index axis = n.integer("auto_broadcast.auto_broadcast_axis", -1);
  if (rule == numpy || (rule == paddle && axis == -1)) return inputs;
  if (rule == paddle) {
    require(count == 2, "the pdpd rule with an axis is supported for two inputs only");
    const int rank = n[0]->rank() - absolute_axis(axis, n[0]->rank());
    while (inputs[1]->rank() > rank) inputs[1] = n.remove_axis(inputs[1], -1);
    while (inputs[1]->rank() < rank) inputs[1] = n.insert_axis(inputs[1], -1);
    return inputs;
  }
  Shape shape = n[0]->shape();
  for (const Value* input : inputs)
    require(unify(shape, input->shape()), "{} and {} differ, and broadcasting is off", n[0]->type, input->type);
  return inputs;
}

template <class Formula>
onnx::Translation of_two(Formula formula) {
  return [formula](Call& n) {
    const Values inputs = operands(n, 2);
    return formula(n, inputs[0], inputs[1]);
  };
}

/// For such sizes, rounding down is rounding towards zero, which keeps their expressions short.
bool are_natural(Value* a, Value* b) {
  return std::ranges::all_of(Values{a, b}, [](Value* x) {
    const auto sizes = sizes_in(*x);
    return sizes && std::ranges::all_of(*sizes, [](const Dim& size) { return size.lowest() >= 0; });
  });
}

Value* divide(Call& n, Value* a, Value* b) {
  Value* quotient = n.div(a, b);
  if (!n.flag("m_pythondiv", true) || is_float(a->dtype()) || are_natural(a, b)) return quotient;
  Value* is_right = n.max(n.equal(n.less(a, 0.0), n.less(b, 0.0)), n.equal(n.mul(quotient, b), a));
  return n.sub(quotient, n.cast(n.logical_not(is_right), a->dtype()));
}

Value* floor_mod(Call& n, Value* a, Value* b) {
  return are_natural(a, b) ? n.binary(Binary::remainder, a, b) : via(n, "Mod", {a, b});
}

Value* squared_difference(Call& n, Value* a, Value* b) {
  Value* difference = n.sub(a, b);
  return n.mul(difference, difference);
}

bool is_signed(DType dtype) { return dtype <= DType::i64; }

/// A bound for integers, which f32 would not hold exactly.
double exact_bound(Call& n, std::string_view attribute) {
  double bound = n.get<float>(attribute);
  const auto text = n.get<std::string>(attribute);
  std::from_chars(text.data(), text.data() + text.size(), bound);
  return bound;
}

Value* clamp(Call& n) {
  Value* x = n[0];
  if (is_float(x->dtype())) return n.clamp(x, n.get<float>("min"), n.get<float>("max"));
  const double end = std::ldexp(1, static_cast<int>(8 * size_of(x->dtype())) - (is_signed(x->dtype()) ? 1 : 0));
  const double low = std::ceil(exact_bound(n, "min"));
  const double high = std::floor(exact_bound(n, "max"));
  if (low > (is_signed(x->dtype()) ? -end : 0)) x = n.max(x, low);
  return high < end ? n.min(x, high) : x;
}

Value* parametric_relu(Call& n) {
  const bool is_per_channel = n[1]->rank() == 1 && n[0]->rank() > 1 && may_equal(n[1]->dim(0), n[0]->dim(1)) &&
                              n.may_hold(is_equal(n[1]->dim(0), n[0]->dim(1)));
  Value* slope = is_per_channel ? n.along(n[1], 1, n[0]->rank()) : n[1];
  return n.binary(Binary::leaky, n[0],
                  n.cast(product(slope->shape()) == 1 ? n.reshape(slope, {}) : slope, n[0]->dtype()));
}

Value* number(Call& n, std::size_t input) { return n.cast(n.reshape(n[input], {}), n[0]->dtype()); }

Value* swish(Call& n) {
  const bool is_scaled = n.has(1) && single_value(*n[1]) != 1.0;
  return n.mul(n[0], n.unary(Unary::sigmoid, is_scaled ? n.mul(n[0], number(n, 1)) : n[0]));
}

Value* gelu(Call& n) {
  const bool is_exact = n.choice("approximation_mode", {"erf", "tanh"}) == 0;
  return via(n, "Gelu", {n[0]}, {{"approximate", is_exact ? "none" : "tanh"}});
}

Value* round(Call& n) {
  const bool to_even = n.choice("mode", {"half_to_even", "half_away_from_zero"}) == 0;
  if (!is_float(n[0]->dtype())) return n[0];
  return to_even ? n.unary(Unary::round, n[0]) : rounded_away(n, n[0]);
}

Value* fake_quantize(Call& n) {
  Values inputs = operands(n, 5);
  for (Value*& input : inputs) input = n.as_real(input);
  Value* x = inputs[0];
  Value* low = inputs[1];
  Value* high = inputs[2];
  Value* lowest = inputs[3];
  Value* highest = inputs[4];
  const Index levels = n.get<Index>("levels");
  require(levels > 1, "levels cannot be {}", levels);
  const auto steps = static_cast<double>(levels - 1);
  const bool is_ordered = is_zeros(n.logical_not(n.less(low, high)));
  // Dividing first keeps the middle of a range an exact tie.
  const auto quantized = [&](Value* inside) {
    Value* level = n.unary(Unary::round, n.mul(n.div(n.sub(inside, low), n.sub(high, low)), steps));
    if (is_ordered && levels <= UINT8_MAX + 1)
      level = n.cast(n.cast(n.clamp(level, 0.0, UINT8_MAX), DType::u8), level->dtype());
    return n.add(n.mul(level, n.div(n.sub(highest, lowest), steps)), lowest);
  };
  if (is_ordered) return n.cast(quantized(n.clamp(x, low, high)), n[0]->dtype());
  Value* y = n.select(n.less(n.max(low, high), x), highest, quantized(x));
  return n.cast(n.select(n.binary(Binary::less_equal, x, n.min(low, high)), lowest, y), n[0]->dtype());
}

Value* convert(Call& n) {
  // The first files of IR 10 call it "precision".
  const std::string_view attribute = n.find<std::string>("destination_type") ? "destination_type" : "precision";
  require(n.find<std::string>(attribute).has_value(), "attribute 'destination_type' is missing");
  require(!n.flag("no_clamp") && !n.flag("use_rounding"), "no_clamp and use_rounding are not supported");
  n.ignore({"precision"});
  return n.cast(n[0], element_type(n, attribute, DType::f32));
}

DType promoted(Call& n, const Value* first, const Value* second) {
  n.ignore({"promote_unsafe"});  // It only decides whether a writer accepts the pair.
  const bool scalars_yield = n.flag("pytorch_scalar_promotion");
  const DType beyond_u64 = element_type(n, "u64_integer_promotion_target", DType::f32);
  DType a = first->dtype();
  DType b = second->dtype();
  if (a == b || b == DType::boolean) return a;
  if (a == DType::boolean) return b;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  if (scalars_yield && (first->rank() == 0) != (second->rank() == 0)) return first->rank() == 0 ? b : a;
  if (is_float(a) && size_of(a) == size_of(b)) return DType::f32;
  if (is_signed(a) == is_signed(b)) return size_of(a) > size_of(b) ? a : b;
  if (is_signed(b)) std::swap(a, b);
  if (b == DType::u64) return beyond_u64;
  for (const DType wider : {DType::i16, DType::i32})
    if (size_of(wider) >= size_of(a) && size_of(wider) > size_of(b)) return wider;
  return DType::i64;
}

Values promote_types(Call& n) {
  const DType dtype = promoted(n, n[0], n[1]);
  return {n.cast(n[0], dtype), n.cast(n[1], dtype)};
}

Value* bitwise(Call& n, Binary::Kind kind) {
  const Values inputs = operands(n, 2);
  if (n[0]->dtype() != DType::boolean) return n.binary(kind, inputs[0], inputs[1]);
  return n.cast(n.binary(kind, n.cast(inputs[0], DType::u8), n.cast(inputs[1], DType::u8)), DType::boolean);
}

Value* is_infinite(Call& n) {
  return via(n, "IsInf", {n[0]},
             {{"detect_negative", passed_flag(n, "detect_negative", true)},
              {"detect_positive", passed_flag(n, "detect_positive", true)}});
}

using Renamed = std::initializer_list<std::pair<std::string_view, std::string_view>>;

void add_functions_of_one(Table& table) {
  for (const std::string_view type :
       {"openvino.Abs",   "openvino.Acos", "openvino.Acosh", "openvino.Asin", "openvino.Asinh",   "openvino.Atan",
        "openvino.Atanh", "openvino.Cos",  "openvino.Cosh",  "openvino.Erf",  "openvino.Exp",     "openvino.Floor",
        "openvino.IsNaN", "openvino.Log",  "openvino.Mish",  "openvino.Relu", "openvino.Sigmoid", "openvino.Sign",
        "openvino.Sin",   "openvino.Sinh", "openvino.Tan",   "openvino.Tanh"})
    table[type] = [type](Call& n) { return via(n, own_name(type), {n[0]}); };
  for (const auto& [type, own] : Renamed{{"openvino.Ceiling", "Ceil"},
                                         {"openvino.HSwish", "HardSwish"},
                                         {"openvino.LogicalNot", "Not"},
                                         {"openvino.Negative", "Neg"},
                                         {"openvino.SoftPlus", "Softplus"},
                                         {"openvino.SoftSign", "Softsign"}})
    table[type] = [own = own](Call& n) { return via(n, own, {n[0]}); };

  table["openvino.Sqrt"] = [](Call& n) {
    Value* root = n.unary(Unary::sqrt, n.as_real(n[0]));
    return n.cast(is_float(n[0]->dtype()) ? root : n.unary(Unary::round, root), n[0]->dtype());
  };
  table["openvino.BitwiseNot"] = [](Call& n) {
    return via(n, n[0]->dtype() == DType::boolean ? "Not" : "BitwiseNot", {n[0]});
  };
  table["openvino.IsFinite"] = [](Call& n) { return n.less(n.unary(Unary::abs, n[0]), kInfinity); };
  table["openvino.IsInf"] = is_infinite;
  table["openvino.Round"] = round;
  table["openvino.Clamp"] = clamp;
  table["openvino.Elu"] = [](Call& n) { return n.binary(Binary::elu, n[0], n.real("alpha", 1)); };
  table["openvino.Selu"] = [](Call& n) { return n.mul(n.binary(Binary::elu, n[0], number(n, 1)), number(n, 2)); };
  table["openvino.HardSigmoid"] = [](Call& n) {
    return n.clamp(n.add(n.mul(n[0], number(n, 1)), number(n, 2)), 0.0, 1.0);
  };
  table["openvino.HSigmoid"] = [](Call& n) { return via(n, "HardSigmoid", {n[0]}, {{"alpha", 1.0F / 6}}); };
  table["openvino.PRelu"] = parametric_relu;
  table["openvino.Swish"] = swish;
  table["openvino.Gelu"] = gelu;
  table["openvino.Identity"] = [](Call& n) { return n[0]; };
  table["openvino.Convert"] = convert;
}

void add_functions_of_two(Table& table) {
  for (const auto& [type, own] : Renamed{{"openvino.Add", "Add"},
                                         {"openvino.Subtract", "Sub"},
                                         {"openvino.Multiply", "Mul"},
                                         {"openvino.Power", "Pow"},
                                         {"openvino.Minimum", "Min"},
                                         {"openvino.Maximum", "Max"},
                                         {"openvino.Equal", "Equal"},
                                         {"openvino.NotEqual", "Xor"},
                                         {"openvino.Less", "Less"},
                                         {"openvino.LessEqual", "LessOrEqual"},
                                         {"openvino.Greater", "Greater"},
                                         {"openvino.GreaterEqual", "GreaterOrEqual"},
                                         {"openvino.LogicalAnd", "And"},
                                         {"openvino.LogicalOr", "Or"},
                                         {"openvino.LogicalXor", "Xor"},
                                         {"openvino.Xor", "Xor"}})
    table[type] = [own = own](Call& n) { return via(n, own, operands(n, 2)); };
  for (const auto& [type, kind] :
       {std::pair{"openvino.BitwiseAnd", Binary::bit_and}, std::pair{"openvino.BitwiseOr", Binary::bit_or},
        std::pair{"openvino.BitwiseXor", Binary::bit_xor}, std::pair{"openvino.BitwiseLeftShift", Binary::shift_left},
        std::pair{"openvino.BitwiseRightShift", Binary::shift_right}})
    table[type] = [kind = kind](Call& n) { return bitwise(n, kind); };

  table["openvino.Divide"] = of_two(divide);
  table["openvino.Mod"] = of_two([](Call& n, Value* a, Value* b) { return n.binary(Binary::remainder, a, b); });
  table["openvino.FloorMod"] = of_two(floor_mod);
  table["openvino.SquaredDifference"] = of_two(squared_difference);
  table["openvino.ConvertLike"] = [](Call& n) { return n.cast(n[0], n[1]->dtype()); };
  table["openvino.ConvertPromoteTypes"] = promote_types;
}

}  // namespace

void add_pointwise(Table& table) {
  add_functions_of_one(table);
  add_functions_of_two(table);
  table["openvino.Select"] = [](Call& n) { return via(n, "Where", operands(n, 3)); };
  table["openvino.FakeQuantize"] = fake_quantize;
}

}  // namespace legato::openvino
