// Binds the operators that compute to the kernels of the cpu device.
#pragma once

#include "devices/cpu/bands.hpp"
#include "devices/cpu/lowering.hpp"
#include "devices/cpu/steps.hpp"
#include "plan/view_binder.hpp"

namespace legato::cpu {

class Binder final : public ViewBinder {
 public:
  Binder(const Graph& graph, const BoundGraph& bound, const Lowering& lowering, const Plan& plan);

 private:
  bool bind_kernel(const Op& op) override;
  bool bind(const op::Gather& op);
  bool bind(const op::Unary& op);
  bool bind(const op::Binary& op);
  bool bind(const op::Select& op);
  bool bind(const op::Cast& op);
  bool bind(const op::Quantize& op);
  bool bind(const op::AddLevels& op);
  bool bind(const op::ToFixed& op);
  bool bind(const op::FixedSum& op);
  bool bind(const op::FixedTable& op);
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

  void bind_in_bands(const Chain& chain);
  void bind_band(const Chain& chain, const Box& band, const std::map<const Value*, Mosaic>& outside);
  /// Whether a view is contiguous along an axis, and kernels may read a little past it.
  bool has_slack(const View& view, int axis) const {
    return view.is_contiguous_along(axis) && schedule_.buffer(view).has_slack();
  }
  /// An input as such a view.
  View with_slack(std::size_t i, int axis);
  bool bind_pointwise(std::optional<Opcode> opcode);
  View compute(Opcode opcode, std::vector<View> operands, DType dtype);
  /// A number, with the extents of the result.
  View everywhere(float number);
  /// The operands broadcast to the result, and those that are lines are shown by their starts.
  bool bind_fixed(FixedParams params, const std::vector<View>& operands, int summed_axes = 0);
  bool bind_fixed_extreme(const op::Reduce& op);

  struct Product;
  void add_product(Product product, const View& result, std::vector<View> reads);
  /// What a product adds to its result, contiguous along the last axis of `order`.
  std::optional<View> addend_of(const Prepared& prepared, const Axes& order);
  bool has_product_kernel();
  /// What is left of a depthwise layer that stored reals, though its result is levels.
  void quantize_sums(const Prepared& prepared, int channels);
  bool bind_winograd(const op::Conv& op);
  bool slide_strips(const op::Windowed& op, const Prepared& prepared);
  /// The first input, with slack, in the form that `as_image` gives.
  View image(int channels);
  /// Whether the current product packs a right operand that is computed during the run, as int16.
  bool packs_right_operand();
  View as_right_operand();
  View as_plain_operand();
  View slide(const op::Windowed& op, Product& product, float padding);
  bool skip_padding(const op::Windowed& op, const Product& whole, const View& x, const View& result);
  void finish_windowed(const op::Windowed& op, Product product, const View& x, Index groups);
  bool multiply_cache();
  bool filter_history(const op::Conv& op, Product product);
  Mosaic with_contiguous_rows(const Mosaic& x, int first);
  void add_product_in_pieces(const Product& whole, const Mosaic& x, const View& result);
  template <class Params>
  bool bind_lines(const op::AlongAxes& op, Params params);

  const Lowering& lowering_;
  int strand_count_ = 0;
  std::unordered_set<int> packed_buffers_;
};

/// [..., channels, rows, columns] as [..., rows, columns, channels], with one row if it has none.
View as_image(const View& view, int channels);

}  // namespace legato::cpu
