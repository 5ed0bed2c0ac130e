#include "devices/cuda/binder.hpp"
#include "graph/patterns.hpp"

namespace legato::cuda {
namespace {

bool is_real(DType dtype) { return is_float(dtype) && fits_float(dtype); }

/// Kernels take signed 64-bit integers for all others.
bool is_real_or_whole(DType dtype) { return dtype != DType::f64 && dtype != DType::u64; }

}  // namespace

bool has_kernel(const Node& node) {
  if (node.inputs.empty() || op_as<op::BitCast>(node.op)) return false;
  const DType dtype = node.inputs[0]->dtype();
  if (op_as<op::Pointwise>(node.op) || op_as<op::Gather>(node.op)) return true;
  if (op_as<op::Softmax>(node.op) || op_as<op::Normalize>(node.op)) return is_real(dtype);
  if (const auto* scan = op_as<op::CumSum>(node.op); scan && scan->kind == op::CumSum::log_sum_exp) return false;
  if (op_as<op::AlongAxes>(node.op) || op_as<op::MatMul>(node.op)) return is_real_or_whole(dtype);
  if (const auto* windowed = op_as<op::Windowed>(node.op)) {
    return !op_as<op::ConvTranspose>(node.op) && windowed->windows.size() <= WindowParams::kAxes &&
           (op_as<op::Pool>(node.op) ? fits_float(dtype) : is_real(dtype));
  }
  const auto* layer = op_as<op::Recurrent>(node.op);
  return layer && is_real(dtype) && layer->directions.size() <= 64 &&
         std::ranges::all_of(layer->directions,
                             [&](const auto& other) { return other.acts_like(layer->directions[0]); });
}

DType Lowering::product_type(const Node& node) const {
  const DType own = node.inputs[0]->dtype();
  return own == DType::f32 && !exact_.contains(node.name) ? narrow_ : own;
}

Lowering::Lowering(Graph& graph, const Settings& settings, std::set<std::string> exact)
    : narrow_(settings.products), exact_(std::move(exact)) {
  graph.compute_constants();
  epilogues = Epilogues(graph);
  std::set<const Value*> narrow_results;
  for (Node* node : graph.nodes()) {
    const Value* product = node->output();
    const auto axis = column_axis(product);
    if (!axis || product->known != Value::at_run || !has_kernel(*node)) continue;
    Tail& tail = tails[node];
    if (!is_real(product->dtype()) || !product->dim(*axis).is_constant()) continue;
    // What a narrow product adds gets narrowed too, which a mask of -3e38 would not survive.
    const bool is_narrowed = product_type(*node) != product->dtype();
    if (is_narrowed && !node->inputs[1]->is_constant()) continue;
    if (Value* bias = epilogues.take_per_column(product, op::Binary::add))
      tail.bias = broadcast_to(bias->tensor().reshaped({bias->tensor().size()}), {product->dim(*axis).value()});
    tail.addend = epilogues.take_addend(
        product, [&](const Value* addend) { return !is_narrowed || narrow_results.contains(addend); });
    // The libraries have only a ReLU, but never get a depthwise convolution.
    const bool is_depthwise =
        op_as<op::Conv>(node->op) && op_as<op::Conv>(node->op)->groups > 1 && node->inputs[1]->dim(1) == 1;
    tail.low = epilogues.take_limit(product, op::Binary::max, is_depthwise ? std::nullopt : std::optional(0.0F))
                   .value_or(tail.low);
    if (is_depthwise) tail.high = epilogues.take_limit(product, op::Binary::min).value_or(tail.high);
    if (is_narrowed) narrow_results.insert(epilogues.result_of(node));
  }
}

}  // namespace legato::cuda
