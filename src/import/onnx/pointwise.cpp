#include <numbers>

#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

using op::Binary;
using op::Unary;

Value* fold(Call& n, Binary::Kind kind) {
  const Values inputs = n.all_inputs();
  return std::accumulate(inputs.begin() + 1, inputs.end(), inputs.front(),
                         [&](Value* a, Value* b) { return n.binary(kind, a, b); });
}

/// x - log(sum(exp(x))) is a log-softmax, which keeps the tiny terms that the sum as written would lose.
Value* subtract(Call& n) {
  const auto argument = [](const Value* y, Unary::Kind kind) {
    return y->made_by<Unary>() && y->made_by<Unary>()->kind == kind ? y->input(0) : nullptr;
  };
  // Sums of 16-bit floats are taken in f32.
  const auto uncast = [](const Value* y) {
    return y && y->made_by<op::Cast>() && is_float(y->input(0)->dtype()) ? y->input(0) : y;
  };
  const Value* total = uncast(argument(n[1], Unary::log));
  const auto* sum = total ? total->made_by<op::Reduce>() : nullptr;
  if (!sum || sum->kind != op::Reduce::sum || argument(uncast(total->input(0)), Unary::exp) != n[0])
    return n.sub(n[0], n[1]);
  return n.make(op::Softmax{*sum, true}, {n[0]});
}

Value* power(Call& n) {
  const bool loses_nothing = is_integer(n[0]->dtype()) ? is_integer(n[1]->dtype()) : size_of(n[0]->dtype()) > 2;
  if (loses_nothing || n[0]->dtype() == n[1]->dtype()) return n.binary(Binary::pow, n[0], n.cast(n[1], n[0]->dtype()));
  return n.cast(n.binary(Binary::pow, n.cast(n[0], DType::f64), n.cast(n[1], DType::f64)), n[0]->dtype());
}

Value* modulo(Call& n) {
  Value* rest = n.binary(Binary::remainder, n[0], n[1]);
  if (n.flag("fmod")) return rest;
  Value* signs_agree = n.equal(n.less(rest, 0.0), n.less(n[1], 0.0));
  // A real zero, too, takes the divisor's sign.
  Value* zero = is_float(rest->dtype()) ? n.mul(n.unary(Unary::sign, n[1]), 0.0) : rest;
  return n.select(n.equal(rest, 0.0), zero, n.select(signs_agree, rest, n.add(rest, n[1])));
}

Value* bit_shift(Call& n) {
  const auto direction = n.get<std::string>("direction");
  require(direction == "LEFT" || direction == "RIGHT", "the direction '{}' is neither LEFT nor RIGHT", direction);
  return n.binary(direction == "LEFT" ? Binary::shift_left : Binary::shift_right, n[0], n[1]);
}

/// An activation of several steps, `formula(n, x)`, rounded only once.
template <class Formula>
Translation composite(Formula formula) {
  return [formula](Call& n) { return n.cast(formula(n, n.as_real(n[0])), n[0]->dtype()); };
}

Value* clip(Call& n) {
  Value* x = n[0];
  if (const auto low = n.find<float>("min")) x = n.max(x, *low);
  if (n.has(1)) x = n.max(x, n[1]);
  if (const auto high = n.find<float>("max")) x = n.min(x, *high);
  return n.has(2) ? n.min(x, n[2]) : x;
}

Value* gelu(Call& n, Value* x) {
  if (n.choice("approximate", {"none", "tanh"}) == 0) return n.unary(Unary::gelu, x);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  return n.mul(x, n.unary(Unary::sigmoid, n.mul(x, n.add(n.mul(n.mul(x, x), 0.044715 * scale), scale))));
}

Value* hard_sigmoid(Call& n, Value* x, double alpha, double beta) {
  return n.clamp(n.add(n.mul(x, alpha), beta), 0.0, 1.0);
}

Value* is_infinite(Call& n) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNever = std::numeric_limits<double>::quiet_NaN();
  return n.max(n.equal(n[0], n.flag("detect_positive", true) ? kInfinity : kNever),
               n.equal(n[0], n.flag("detect_negative", true) ? -kInfinity : kNever));
}

Value* shrink(Call& n, Value* x) {
  const float bias = n.real("bias", 0);
  const float limit = n.real("lambd", 0.5);
  return n.select(n.less(x, -limit), n.add(x, bias), n.select(n.less(limit, x), n.sub(x, bias), 0.0));
}

Results dropout(Call& n) {
  n.ignore({"ratio", "seed"});
  const bool trains = n.has(2) && n.integer_of(2) != 0;
  require(!trains || (n.has(1) && n.reals_of(1) == std::vector{0.0F}), "training mode is not supported");
  return Values{n[0], n.filled({n.opset < 10 ? n[0]->dtype() : DType::boolean, n[0]->shape()}, 1)};
}

Value* cast(Call& n, DType dtype) {
  n.ignore({"saturate", "round_mode"});  // Both concern only the 8-bit floats.
  return n.cast(n[0], dtype);
}

}  // namespace

void add_pointwise(Table& table) {
  for (const auto& [type, kind] : std::initializer_list<std::pair<std::string_view, Unary::Kind>>{
           {"Abs", Unary::abs},     {"Acos", Unary::acos},  {"Acosh", Unary::acosh},     {"Asin", Unary::asin},
           {"Asinh", Unary::asinh}, {"Atan", Unary::atan},  {"Atanh", Unary::atanh},     {"Ceil", Unary::ceil},
           {"Cos", Unary::cos},     {"Cosh", Unary::cosh},  {"Erf", Unary::erf},         {"Exp", Unary::exp},
           {"Floor", Unary::floor}, {"Log", Unary::log},    {"Neg", Unary::neg},         {"Round", Unary::round},
           {"Sign", Unary::sign},   {"Sin", Unary::sin},    {"Sigmoid", Unary::sigmoid}, {"Sinh", Unary::sinh},
           {"Sqrt", Unary::sqrt},   {"Tan", Unary::tan},    {"Tanh", Unary::tanh},       {"Softplus", Unary::softplus},
           {"Expm1", Unary::expm1}, {"Log1p", Unary::log1p}})
    table[type] = [kind = kind](Call& n) { return n.unary(kind, n[0]); };

  for (const auto& [type, kind] :
       std::initializer_list<std::pair<std::string_view, Binary::Kind>>{{"Add", Binary::add},
                                                                        {"Sum", Binary::add},

                                                                        {"Mul", Binary::mul},
                                                                        {"Div", Binary::div},
                                                                        {"Min", Binary::min},
                                                                        {"And", Binary::min},
                                                                        {"Max", Binary::max},
                                                                        {"Or", Binary::max},
                                                                        {"BitwiseAnd", Binary::bit_and},
                                                                        {"BitwiseOr", Binary::bit_or},
                                                                        {"BitwiseXor", Binary::bit_xor},
                                                                        {"PRelu", Binary::leaky},
                                                                        {"Equal", Binary::equal},
                                                                        {"Less", Binary::less},
                                                                        {"LessOrEqual", Binary::less_equal}})
    table[type] = [kind = kind](Call& n) { return fold(n, kind); };

  table["Sub"] = subtract;
  table["Greater"] = [](Call& n) { return n.less(n[1], n[0]); };
  table["GreaterOrEqual"] = [](Call& n) { return n.binary(Binary::less_equal, n[1], n[0]); };
  table["Not"] = [](Call& n) { return n.logical_not(n[0]); };
  table["Xor"] = [](Call& n) { return n.logical_not(n.equal(n[0], n[1])); };
  table["BitwiseNot"] = [](Call& n) { return n.binary(Binary::bit_xor, n[0], -1.0); };
  table["BitShift"] = bit_shift;
  table["IsNaN"] = [](Call& n) { return n.logical_not(n.equal(n[0], n[0])); };
  table["IsInf"] = is_infinite;
  table["Where"] = [](Call& n) { return n.select(n[0], n[1], n[2]); };
  table["Mean"] = [](Call& n) { return n.div(fold(n, Binary::add), static_cast<double>(n.input_count())); };
  table["Pow"] = power;
  table["Mod"] = modulo;
  table["Reciprocal"] = [](Call& n) { return n.div(1.0, n[0]); };
  table["Cast"] = [](Call& n) { return cast(n, dtype_from_code(n.get<Index>("to"))); };
  table["CastLike"] = [](Call& n) { return cast(n, n[1]->dtype()); };
  table["BitCast"] = [](Call& n) { return n.make(op::BitCast(dtype_from_code(n.get<Index>("to"))), {n[0]}); };
  table["Dropout"] = dropout;

  table["Clip"] = clip;
  table["Gelu"] = composite(gelu);
  table["Shrink"] = composite(shrink);
  table["Relu"] = [](Call& n) { return n.max(n[0], 0.0); };
  table["LeakyRelu"] = [](Call& n) { return n.binary(Binary::leaky, n[0], n.real("alpha", 0.01F)); };
  table["ThresholdedRelu"] = [](Call& n) { return n.select(n.less(n.real("alpha", 1), n[0]), n[0], 0.0); };
  table["Elu"] = [](Call& n) { return n.binary(Binary::elu, n[0], n.real("alpha", 1)); };
  table["Selu"] = composite([](Call& n, Value* x) {
    return n.mul(n.binary(Binary::elu, x, n.real("alpha", 1.67326319F)), n.real("gamma", 1.05070102F));
  });
  table["Celu"] = composite([](Call& n, Value* x) {
    const float alpha = n.real("alpha", 1);
    return n.select(n.less(x, 0.0), n.mul(n.unary(Unary::expm1, n.div(x, alpha)), alpha), x);
  });
  table["HardSigmoid"] =
      composite([](Call& n, Value* x) { return hard_sigmoid(n, x, n.real("alpha", 0.2F), n.real("beta", 0.5F)); });
  table["HardSwish"] = composite([](Call& n, Value* x) { return n.mul(x, hard_sigmoid(n, x, 1.0 / 6, 0.5)); });
  table["Swish"] =
      composite([](Call& n, Value* x) { return n.mul(x, n.unary(Unary::sigmoid, n.mul(x, n.real("alpha", 1)))); });
  table["Mish"] =
      composite([](Call& n, Value* x) { return n.mul(x, n.unary(Unary::tanh, n.unary(Unary::softplus, x))); });
  table["Softsign"] = composite([](Call& n, Value* x) { return n.div(x, n.add(n.unary(Unary::abs, x), 1.0)); });
}

}  // namespace legato::onnx
