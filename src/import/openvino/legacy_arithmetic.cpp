// The legacy layers that compute on elements or rows. Their weights and biases are vectors, and follow their inputs.
#include "import/openvino/operands.hpp"

namespace legato::openvino {
namespace {

using op::Binary;
using Renaming = std::pair<std::string_view, std::string_view>;

/// One number, or one for each channel.
Value* per_channel(Call& n, std::size_t input) {
  return n.along(n.flattened(n[input]), n[0]->rank() > 1 ? 1 : 0, std::max(n[0]->rank(), 1));
}

Value* fully_connected(Call& n) {
  const Dim outputs = positive(n, "out-size");
  const Dim depth = floor_div(product(n[1]->shape()), outputs);
  const bool is_sequence = n[0]->rank() == 3 && n[0]->dim(2) == depth && n[0]->dim(1) != 1;
  Value* x = is_sequence ? n[0] : via(n, "Flatten", {n[0]});
  require(may_equal(x->dim(-1) * outputs, product(n[1]->shape())), "{} weights do not fit {} outputs and the input {}",
          product(n[1]->shape()), outputs, n[0]->type);
  Value* y = n.matmul(x, n.transpose(n.reshape(n[1], {outputs, depth}), {1, 0}));
  return n.has(2) ? n.add(y, n.reshape(n[2], {outputs})) : y;
}

Value* gemm(Call& n) {
  const auto operand = [&](std::size_t input, const char* flag) {
    return n.flag(flag) ? n.move_axis(n[input], -1, -2) : n[input];
  };
  Value* y = n.mul(n.matmul(operand(0, "transpose_a"), operand(1, "transpose_b")), n.real("alpha", 1));
  const float beta = n.real("beta", 1);
  return n.has(2) ? n.add(y, n.mul(n[2], beta)) : y;
}

Value* negation(Call& n) { return n.cast(n.logical_not(n[0]), n[0]->dtype()); }

Value* eltwise(Call& n) {
  static const std::map<std::string_view, std::string_view> kOperators{
      {"", "Add"},
      {"sum", "Add"},
      {"mean", "Add"},
      {"sub", "Subtract"},
      {"mul", "Multiply"},
      {"prod", "Multiply"},
      {"div", "Divide"},
      {"max", "Maximum"},
      {"min", "Minimum"},
      {"pow", "Power"},
      {"squared_diff", "SquaredDifference"},
      {"floor_mod", "FloorMod"},
      {"equal", "Equal"},
      {"not_equal", "NotEqual"},
      {"less", "Less"},
      {"less_equal", "LessEqual"},
      {"greater", "Greater"},
      {"greater_equal", "GreaterEqual"},
      {"logical_and", "LogicalAnd"},
      {"logical_or", "LogicalOr"},
      {"logical_xor", "LogicalXor"},
  };
  const std::string operation = n.text("operation", "sum");
  const DType dtype = n[0]->dtype();
  if (operation == "logical_not") return negation(n);
  const auto known = kOperators.find(operation);
  require(known != kOperators.end(), "the operation '{}' is not supported", operation);
  const std::vector<float> factors = reals(n, "coeff");
  require(factors.empty() || (known->second == "Add" && factors.size() == n.input_count()),
          "coeff needs a sum, and one number for each input");

  const DType operands = operation.starts_with("logical") ? DType::boolean : dtype;
  const auto term = [&](std::size_t i) {
    Value* x = n[i];  // An input that is missing has no factor either.
    return n.cast(factors.empty() || factors[i] == 1 ? x : n.mul(x, factors[i]), operands);
  };
  Value* y = term(0);
  for (std::size_t i = 1; i < std::max<std::size_t>(n.input_count(), 2); ++i)
    y = via(n, fmt::format("{}{}", kDomain, known->second), {n.cast(y, operands), term(i)});
  return n.cast(operation == "mean" ? n.div(y, static_cast<double>(n.input_count())) : y, dtype);
}

Value* scale_shift(Call& n) {
  n.ignore({"broadcast"});
  Value* y = n.has(1) ? n.mul(n[0], per_channel(n, 1)) : n[0];
  return n.has(2) ? n.add(y, per_channel(n, 2)) : y;
}

Value* power(Call& n) {
  Value* y = n[0];
  if (const float scale = n.real("scale", 1); scale != 1) y = n.mul(y, scale);
  if (const float shift = n.real("shift", 0); shift != 0) y = n.add(y, shift);
  const float exponent = n.real("power", 1);
  return exponent == 1 ? y : n.binary(Binary::pow, y, exponent);
}

Value* relu(Call& n) {
  const float slope = n.real("negative_slope", 0);
  return slope == 0 ? n.max(n[0], 0.0) : n.binary(Binary::leaky, n[0], slope);
}

Value* parametric_relu(Call& n) {
  // The count of the weights tells whether they are shared. The rest is how Caffe initialised them.
  n.ignore({"channel_shared", "filler_type", "filler_value", "min", "max", "mean", "std", "sparse", "variance_norm"});
  return n.binary(Binary::leaky, n[0], per_channel(n, 1));
}

/// Its weights are the variances, and its biases the means.
Value* batch_norm(Call& n) {
  Value* spread = n.unary(op::Unary::sqrt, n.add(per_channel(n, 1), n.get<float>("epsilon")));
  return n.mul(n.sub(n[0], per_channel(n, 2)), n.div(1.0, spread));
}

Value* normalize(Call& n) {
  n.ignore({"channel_shared"});
  const Axes axes = axis_range(1, n.flag("across_spatial") ? n[0]->rank() : 2);
  Value* y = n.apply("openvino.NormalizeL2", {n[0], integer_list(n, {axes.begin(), axes.end()})});
  return n.has(1) ? n.mul(y, per_channel(n, 1)) : y;
}

Value* mean_variance_norm(Call& n) {
  const Axes axes = axis_range(n.flag("across_channels") ? 1 : 2, n[0]->rank());
  return via(n, "openvino.MVN", {n[0], integer_list(n, {axes.begin(), axes.end()})},
             {{"eps", n.get<float>("eps")}, {"normalize_variance", passed_flag(n, "normalize_variance")}});
}

Values top_k(Call& n) {
  const bool by_value = n.choice("sort", {"index", "none", "value"}) == 2;
  const Values found = n.as_onnx(
      "openvino.TopK", {n[0], n.cast(n[1], DType::i64)},
      {{"axis", n.integer("axis", -1)}, {"mode", n.text("mode", "max")}, {"sort", by_value ? "value" : "index"}}, 2);
  return n.flag("indices_only") ? Values{found[1]} : found;
}

/// The first step always counts. Models from Caffe mark it with 0, as the start of a sequence.
Value* greedy_decoder(Call& n) {
  require_rank(n[1], 2);
  Value* is_first = n.along(n.equal(n.iota(n[1]->dim(0)), 0.0), 0, 2);
  return n.apply("openvino.CTCGreedyDecoder", {n[0], n.select(is_first, 1.0, n[1])});
}

}  // namespace

void add_legacy_arithmetic(Table& table) {
  table["legacy.FullyConnected"] = table["legacy.InnerProduct"] = fully_connected;
  table["legacy.Gemm"] = gemm;
  table["legacy.Eltwise"] = eltwise;
  table["legacy.ScaleShift"] = scale_shift;
  table["legacy.Power"] = power;
  table["legacy.ReLU"] = relu;
  table["legacy.PReLU"] = parametric_relu;
  table["legacy.ReLU6"] = [](Call& n) { return n.clamp(n[0], 0.0, n.real("n", 6)); };
  table["legacy.BatchNormalization"] = batch_norm;
  table["legacy.Normalize"] = normalize;
  table["legacy.Select"] = [](Call& n) { return n.select(n.cast(n[0], DType::boolean), n[1], n[2]); };
  table["legacy.Not"] = negation;
  table["legacy.TopK"] = top_k;
  table["legacy.CTCGreedyDecoder"] = greedy_decoder;
  table["legacy.MVN"] = mean_variance_norm;
  table["legacy.LogSoftmax"] = [](Call& n) { return via(n, "LogSoftmax", {n[0]}, {{"axis", n.integer("axis", -1)}}); };

  for (const std::string_view type : {"legacy.ReduceSum", "legacy.ReduceProd", "legacy.ReduceMin", "legacy.ReduceMax",
                                      "legacy.ReduceMean", "legacy.ReduceL1", "legacy.ReduceL2",
                                      "legacy.ReduceSumSquare", "legacy.ReduceLogSum", "legacy.ReduceLogSumExp"})
    table[type] = [type](Call& n) {
      return via(n, own_name(type), {n[0], n.flattened(n.cast(n[1], DType::i64))},
                 {{"keepdims", passed_flag(n, "keep_dims", true)}});
    };

  // Operator set 1 kept these as they were, but for the spelling.
  for (const std::string_view type : {"legacy.Abs",
                                      "legacy.Acos",
                                      "legacy.Acosh",
                                      "legacy.Asin",
                                      "legacy.Asinh",
                                      "legacy.Atan",
                                      "legacy.Atanh",
                                      "legacy.Ceiling",
                                      "legacy.Clamp",
                                      "legacy.Cos",
                                      "legacy.Cosh",
                                      "legacy.ELU",
                                      "legacy.Erf",
                                      "legacy.Exp",
                                      "legacy.FakeQuantize",
                                      "legacy.Floor",
                                      "legacy.GRN",
                                      "legacy.Log",
                                      "legacy.Proposal",
                                      "legacy.PSROIPooling",
                                      "legacy.RegionYolo",
                                      "legacy.ReorgYolo",
                                      "legacy.ReverseSequence",
                                      "legacy.ROIPooling",
                                      "legacy.ShuffleChannels",
                                      "legacy.Sigmoid",
                                      "legacy.Sign",
                                      "legacy.Sin",
                                      "legacy.Sinh",
                                      "legacy.SoftMax",
                                      "legacy.SoftPlus",
                                      "legacy.SoftSign",
                                      "legacy.Tan",
                                      "legacy.TanH"})
    table[type] = [type](Call& n) {
      return onnx::translations().at(find_type(kDomain, own_name(type)).value_or(""))(n);
    };
  for (const auto& [type, now] :
       {Renaming{"legacy.Ceil", "openvino.Ceiling"}, Renaming{"legacy.Logistic", "openvino.Sigmoid"},
        Renaming{"legacy.Neg", "openvino.Negative"}, Renaming{"legacy.Quantize", "openvino.FakeQuantize"}})
    table[type] = [now = now](Call& n) { return onnx::translations().at(now)(n); };
}

}  // namespace legato::openvino
