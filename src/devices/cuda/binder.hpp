// Binds the operators that compute to the kernels and libraries of a GPU.
#pragma once

#include <set>

#include "devices/cuda/chains.hpp"
#include "devices/cuda/steps.hpp"
#include "plan/view_binder.hpp"

namespace legato::cuda {

/// What a product does to its sums before it stores them.
struct Tail {
  std::optional<Tensor> bias;  ///< A number for each column.
  const Value* addend = nullptr;
  float low = -INFINITY, high = INFINITY;
};

/// What the device decides about a graph once, whatever the shapes.
struct Lowering {
  /// `exact` names the nodes whose products stay in f32.
  Lowering(Graph& graph, const Settings& settings, std::set<std::string> exact);

  /// What the libraries read and write for a node.
  DType product_type(const Node& node) const;

  Epilogues epilogues;
  std::unordered_map<const Node*, Tail> tails;

 private:
  DType narrow_;
  std::set<std::string> exact_;
};

/// Whether a GPU computes a node that takes more than views. The others run on the host.
bool has_kernel(const Node& node);

class Binder final : public ViewBinder {
 public:
  Binder(const Graph& graph, const BoundGraph& bound, const Lowering& lowering, Context& context, Steps& plan);

  /// Fuses and places the tasks, uploads their constants, and writes the plan's steps.
  void encode();

 private:
  bool bind_kernel(const Op& op) override;
  void bind(const op::Unary& op) { bind_pointwise(Instruction::unary, op.kind); }
  void bind(const op::Binary& op) { bind_pointwise(Instruction::binary, op.kind); }
  void bind(const op::Select&) { bind_pointwise(Instruction::select); }
  void bind(const op::Cast&) { bind_pointwise(Instruction::cast); }
  void bind(const op::Gather& op);
  void bind(const op::Reduce& op);
  void bind(const op::ArgReduce& op);
  void bind(const op::CumSum& op);
  void bind(const op::Softmax& op);
  void bind(const op::Normalize& op);
  void bind(const op::MatMul& op);
  void bind(const op::Conv& op);
  void bind(const op::Pool& op);
  void bind(const op::Recurrent& op);

  void bind_pointwise(Instruction::Operation operation, std::uint8_t kind = 0);
  void bind_rescaling(const op::AlongAxes& op, const Instruction& instruction);
  void bind_lines(const op::AlongAxes& op, LinesParams params);

  /// Whether its elements are on the GPU already, stay put, and have that type.
  bool is_ready(const View& view, DType dtype) const;
  /// A dense copy in some order and type, which stays put. It is made at most once, and a constant's is made now.
  View arranged(const Mosaic& value, const Axes& order, DType dtype);
  DType product_type() const { return lowering_.product_type(*node_); }
  bool wants_library(Index multiply_adds) const;

  /// A tail, with its operands arranged for a result.
  struct Ending {
    std::optional<View> bias, addend;
    float low, high;

    std::vector<View> with(std::vector<View> reads) const;
    Finish finish(const Encoder& encoder) const;
  };
  Ending ending_for(const Tail& tail, const Axes& order, DType dtype);
  /// [..., M, K] x [..., K, N]. A library writes the batches outermost if it `needs_batches_outside`.
  View multiply(const Mosaic& left, const Mosaic& right, const Tail& tail, bool needs_batches_outside = false);
  View multiply_by_library(const Mosaic& left, const Mosaic& right, const Tail& tail, bool needs_batches_outside);
  bool convolve_by_library(const op::Conv& op, const Tail& tail);
  void convolve_as_product(const op::Conv& op, const Tail& tail);
  void slide(const op::Windowed& op, WindowParams::Operation operation, const Tail& tail);
  void define_product(const View& result) { values_[lowering_.epilogues.result_of(node_)->id] = result; }

  const Lowering& lowering_;
  Context& context_;
  Steps& steps_;
  Chains chains_;
  struct Arrangement {
    View from;
    Axes order;
    DType dtype;
    View to;
  };
  std::multimap<int, Arrangement> arrangements_;  // By buffer.
};

}  // namespace legato::cuda
