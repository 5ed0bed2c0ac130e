// What ONNX Runtime's quantizer and optimizer write besides the standard's operators.
#include "import/onnx/call.hpp"

namespace legato::onnx {
namespace {

/// The input `first`, whose scale and zero point follow it.
Value* real(Call& n, std::size_t first) {
  return n.as_onnx("DequantizeLinear", {n[first], n[first + 1], optional_input(n, first + 2)})[0];
}

/// By the input `scale`, and the zero point that follows it.
Value* levels(Call& n, Value* x, std::size_t scale, DType dtype) {
  return n.as_onnx("QuantizeLinear", {x, n[scale], n.has(scale + 1) ? n[scale + 1] : n.scalar(dtype, 0.0)})[0];
}

Translation of_two(op::Binary::Kind kind) {
  return [kind](Call& n) { return levels(n, n.binary(kind, real(n, 0), real(n, 3)), 6, n[0]->dtype()); };
}

Translation of_one(std::string_view type) {
  return [type](Call& n) { return levels(n, n.apply(type, {real(n, 0)}), 3, n[0]->dtype()); };
}

Translation pooling(std::string_view type) {
  return [type](Call& n) {
    const int channels = n.flag("channels_last") ? -1 : 1;
    return levels(n, n.move_axis(n.apply(type, {n.move_axis(real(n, 0), channels, 1)}), 1, channels), 3, n[0]->dtype());
  };
}

Value* softmax(Call& n) {
  constexpr Index kFirstAlongOneAxis = 13;
  const int axis = n.axis(-1, n[0]->rank());
  const int last = n.get<Index>("opset") < kFirstAlongOneAxis ? n[0]->rank() : axis + 1;
  return levels(n, n.make(op::Softmax{{axis, last}}, {real(n, 0)}), 3, n[0]->dtype());
}

Value* concat(Call& n) {
  Values parts;
  for (std::size_t first = 2; first < n.input_count(); first += 3) parts.push_back(real(n, first));
  return levels(n, n.concat(parts, absolute_axis(n.get<Index>("axis"), n[2]->rank())), 0, n[2]->dtype());
}

Value* quantized_gemm(Call& n) {
  const auto operand = [&](std::size_t input, std::string_view flag) {
    return n.flag(flag) ? n.move_axis(n[input], -1, -2) : n[input];
  };
  Value* sums = n.as_onnx("MatMulInteger", {operand(0, "transA"), operand(3, "transB"), n[2], n[5]})[0];
  if (n.has(6)) sums = n.add(sums, n[6]);
  Value* y = n.mul(n.cast(sums, DType::f32), n.mul(n.mul(n[1], n.real("alpha", 1)), n[4]));
  return n.has(7) ? levels(n, y, 7, n[0]->dtype()) : y;
}

/// `a` holds levels, their scale and their zero point. The other operand's are inputs.
Value* product_as_real(Call& n, const Values& a, std::array<std::size_t, 3> b, std::size_t bias) {
  Value* sums = n.as_onnx("MatMulInteger", {a[0], n[b[0]], a[2], optional_input(n, b[2])})[0];
  Value* y = n.mul(n.cast(sums, n[b[1]]->dtype()), n.mul(a[1], n[b[1]]));
  return n.has(bias) ? n.add(y, n[bias]) : y;
}

/// It multiplies in f32, without rounding the input and the state first.
Values lstm(Call& n) {
  const auto weights = [&](std::size_t input, std::size_t scale) {
    const auto by_column = [&](Value* x) { return n.cast(n.insert_axis(x, 1), DType::f32); };
    const auto spread = [&](Value* x) { return by_column(x->rank() == 1 ? n.insert_axis(x, 1) : x); };
    return n.move_axis(n.mul(n.sub(n.cast(n[input], DType::f32), spread(n[scale + 1])), spread(n[scale])), 1, 2);
  };
  Values inputs{n[0], weights(1, 8), weights(2, 10)};
  for (std::size_t input = 3; input < 8; ++input) inputs.push_back(optional_input(n, input));
  return n.apply_all("LSTM", inputs, n.output_count());
}

}  // namespace

void add_quantized_layers(Table& table) {
  table["com.microsoft.QuantizeLinear"] = [](Call& n) {
    return n.apply("QuantizeLinear", {n[0], n[1], optional_input(n, 2)});
  };
  table["com.microsoft.DequantizeLinear"] = [](Call& n) {
    return n.apply("DequantizeLinear", {n[0], n[1], optional_input(n, 2)});
  };
  table["com.microsoft.QLinearAdd"] = of_two(op::Binary::add);
  table["com.microsoft.QLinearMul"] = of_two(op::Binary::mul);
  table["com.microsoft.QLinearSigmoid"] = of_one("Sigmoid");
  table["com.microsoft.QLinearLeakyRelu"] = of_one("LeakyRelu");
  table["com.microsoft.QLinearAveragePool"] = pooling("AveragePool");
  table["com.microsoft.QLinearGlobalAveragePool"] = pooling("GlobalAveragePool");
  table["com.microsoft.QLinearSoftmax"] = softmax;
  table["com.microsoft.QLinearConcat"] = concat;
  table["com.microsoft.QLinearWhere"] = [](Call& n) {
    return levels(n, n.select(n[0], real(n, 1), real(n, 4)), 7, n[1]->dtype());
  };
  table["com.microsoft.QGemm"] = quantized_gemm;
  table["com.microsoft.MatMulIntegerToFloat"] = [](Call& n) {
    return product_as_real(n, {n[0], n[2], optional_input(n, 4)}, {1, 3, 5}, 6);
  };
  table["com.microsoft.DynamicQuantizeMatMul"] = [](Call& n) {
    return product_as_real(n, n.as_onnx("DynamicQuantizeLinear", {n[0]}, {}, 3), {1, 2, 3}, 4);
  };
  table["com.microsoft.DynamicQuantizeLSTM"] = lstm;
}

}  // namespace legato::onnx
