// One pass over a graph with known shapes. Each value becomes a mosaic of views; work is
// scheduled only where an operator computes, or needs elements in a form that they do not have.
#pragma once

#include "devices/cpu/bands.hpp"
#include "devices/cpu/lowering.hpp"
#include "devices/cpu/steps.hpp"

namespace legato::cpu {

class Binder {
 public:
  Binder(const Graph& graph, const BoundGraph& bound, const Lowering& lowering, const Plan& plan);

  /// The name of the tasks that write the states.
  static constexpr std::string_view kStatesTask = "the states";

  Schedule take_schedule() { return std::move(schedule_); }
  /// For each state, the axis that a step slides most of it along.
  const std::vector<std::optional<int>>& slides() const { return slides_; }

 private:
  // Each returns false, having scheduled nothing that matters, if its operator has no kernel here.
  bool bind(const op::Input& op);
  /// Weights that are packed, of which only the shape still matters.
  bool bind(const op::Stored&) { return define(filled(Tensor::scalar(0.0F), output_extents())); }
  bool bind(const op::Reshape& op);
  bool bind(const op::Transpose& op);
  bool bind(const op::Broadcast& op);
  bool bind(const op::Slice& op);
  bool bind(const op::Frames& op);
  bool bind(const op::Concat& op);
  bool bind(const op::Pad& op);
  bool bind(const op::Gather& op);
  bool bind(const op::Unary& op);
  bool bind(const op::Binary& op);
  bool bind(const op::Select& op);
  bool bind(const op::Cast& op);
  bool bind(const op::MatMul& op);
  bool bind(const op::Conv& op);
  bool bind(const op::Pool& op);
  bool bind(const op::Recurrent& op);
  bool bind(const op::Dft& op);
  bool bind(const op::Reduce& op);
  bool bind(const op::CumSum& op);
  bool bind(const op::Softmax& op);
  bool bind(const op::Normalize& op);
  template <class Other>
  bool bind(const Other&) {
    return false;
  }

  void bind_node(const Node* node, const Op& op);
  void bind_in_bands(const Chain& chain);
  void bind_band(const Chain& chain, const Box& band, const std::map<const Value*, Mosaic>& outside);
  void fold(const Op& op);
  void bind_reference(const Op& op);
  void add_states(int stream);
  View next_state(int stream, int state) const;
  void grow_in_place(Mosaic& value, int state);
  void write_outputs();
  void write_states(int stream);

  // The current node.
  const Value* source(std::size_t input) const { return node_->inputs[input]; }
  Mosaic& input(std::size_t i) { return values_[source(i)->id]; }
  DType input_type(std::size_t i) const { return source(i)->dtype(); }
  PerAxis output_extents(std::size_t i = 0) const;
  bool define(Mosaic result, std::size_t output = 0);

  /// An input as one view that kernels can read, if that takes no copy.
  std::optional<View> as_view(std::size_t i);
  bool shows_state(std::size_t i);
  void share_copy(std::size_t i, const View& copy);
  /// An input as one view. If that takes a copy, the input's later users get the copy too.
  View view(std::size_t i);
  View view_in_order(std::size_t i, const Axes& order);
  View dense(std::size_t i);
  /// A view in which some adjacent axes, joined into the first of them, are contiguous.
  View lines(std::size_t i, int first, int last);
  /// A view that is contiguous along an axis, and that kernels may read a little past.
  View with_slack(std::size_t i, int axis);
  /// The elements of a value that is known before the run.
  Tensor known(const Value* value);
  Mosaic filled(const Tensor& scalar, const PerAxis& extents);

  bool bind_pointwise(std::optional<Opcode> opcode);
  View compute(Opcode opcode, std::vector<View> operands, DType dtype);
  bool gather_by_strides(const op::Gather& op);

  struct Product;
  void add_product(Product product, const View& result, std::vector<View> reads);
  /// What a product adds to its result, contiguous along the last axis of `order`.
  std::optional<View> addend_of(const Prepared& prepared, const Axes& order);
  bool bind_winograd(const op::Conv& op);
  bool slide_strips(const op::Windowed& op, const Prepared& prepared);
  /// The first input, with slack, in the form that `as_image` gives.
  View image(int channels);
  View as_right_operand();
  View slide(const op::Windowed& op, Product& product, float padding);
  bool skip_padding(const op::Windowed& op, const Product& whole, const View& x, const View& result);
  void finish_windowed(const op::Windowed& op, Product product, const View& x, Index groups);
  bool multiply_cache();
  bool filter_history(const op::Conv& op, Product product);
  Mosaic with_contiguous_rows(const Mosaic& x, int first);
  void add_product_in_pieces(const Product& whole, const Mosaic& x, const View& result);
  template <class Params>
  bool bind_lines(const op::AlongAxes& op, Params params);

  const Graph& graph_;
  const BoundGraph& bound_;
  const Lowering& lowering_;
  const Plan& plan_;
  Schedule schedule_;
  std::vector<Mosaic> values_;
  std::vector<std::vector<View>> states_;  // By stream, then by state.
  std::vector<std::optional<int>> slides_;
  // Of values that show a state. Kernels read these, while views keep the pieces, so that what stays in the state is
  // not written back.
  std::unordered_map<const Value*, View> copies_;
  const Node* node_ = nullptr;
  int strand_count_ = 0;
  const Box* band_ = nullptr;  // The part of its result that is being bound, if not all.
};

/// `order` with some adjacent axes moved to the inside.
Axes with_innermost(Axes order, int first, int last);
inline Axes channels_last(int rank, int channels) {
  return with_innermost(axis_range(0, rank), channels, channels + 1);
}
/// [..., channels, rows, columns] as [..., rows, columns, channels], with one row if it has none.
View as_image(const View& view, int channels);

}  // namespace legato::cpu
