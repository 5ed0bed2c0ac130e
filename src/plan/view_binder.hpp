// One pass over a graph with known shapes. Each value becomes a mosaic of views; work is scheduled only where an
// operator computes, or needs elements in a form that they do not have. A device adds the operators that compute.
#pragma once

#include "plan/encoder.hpp"
#include "plan/epilogues.hpp"

namespace legato {

class ViewBinder {
 public:
  /// The name of the tasks that write the states.
  static constexpr std::string_view kStatesTask = "the states";

  virtual ~ViewBinder() = default;

  Schedule take_schedule() { return std::move(schedule_); }
  /// Where each of the graph's values is.
  std::vector<Mosaic> take_values() { return std::move(values_); }
  /// For each state, the axis that a step slides most of it along.
  const std::vector<std::optional<int>>& slides() const { return slides_; }

 protected:
  enum Style : std::uint8_t {
    serial,    ///< Each stream's state is a buffer of its own, and a copy takes its elements in order.
    parallel,  ///< One buffer stands for a state of all streams, and a copy may not overlap its source.
  };
  ViewBinder(const Graph& graph, const BoundGraph& bound, const Epilogues& epilogues, const Plan& plan, Style style);

  /// Returns false, having scheduled nothing that matters, if the current node's operator has no kernel.
  virtual bool bind_kernel(const Op& op) = 0;

  void bind_node(const Node* node, const Op& op);
  void write_results();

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
  /// Row-major elements of the input's own type. On a parallel device, they are also scratch or constant.
  View dense(std::size_t i);
  /// A view in which some adjacent axes, joined into the first of them, are contiguous.
  View lines(std::size_t i, int first, int last);
  /// The elements of a value that is known before the run.
  Tensor known(const Value* value);
  Mosaic filled(const Tensor& scalar, const PerAxis& extents);

  /// The operand whose order in memory a pointwise result follows, so that layouts carry through unchanged.
  const View& leader_of(const std::vector<View>& operands) const;
  /// Schedules a chain of one operation on operands of equal extents.
  View add_chain(int code, const std::vector<View>& operands, DType dtype, const Axes& order);

  /// The current gather, as views over the axes of its result.
  struct Gathering {
    std::vector<View> reads;
    View data, indices, to;  ///< The first stands still along the indices' axes.
    Axes order;
    Index length, stride;  ///< Of the gathered axis.
  };
  Gathering gathering(const op::Gather& op);

  const Graph& graph_;
  const BoundGraph& bound_;
  const Plan& plan_;
  Schedule schedule_;
  std::vector<Mosaic> values_;
  // Of values that show a state. Kernels read these, while views keep the pieces, so that what stays in the state is
  // not written back.
  std::unordered_map<const Value*, View> copies_;
  const Node* node_ = nullptr;
  const PerAxis* band_ = nullptr;  // The extents of the part of its result that is being bound, if not all.

 private:
  // Each returns false if its operator takes more than views.
  bool show(const op::Input& op);
  /// Weights that are packed, of which only the shape still matters.
  bool show(const op::Stored&) { return define(filled(Tensor::scalar(0.0F), output_extents())); }
  bool show(const op::Reshape& op);
  bool show(const op::Transpose& op);
  bool show(const op::Broadcast& op);
  bool show(const op::Slice& op);
  bool show(const op::Frames& op);
  bool show(const op::Concat& op);
  bool show(const op::Pad& op);
  bool show(const op::Gather& op);
  template <class Other>
  bool show(const Other&) {
    return false;
  }

  void fold(const Op& op);
  void bind_reference(const Op& op);
  void add_states(int stream, Index count);
  View next_state(int group, int state) const;
  void grow_in_place(Mosaic& value, int state);
  void write_states(int group);

  const Epilogues& epilogues_;
  Style style_;
  std::vector<std::vector<View>> states_;  // By the group of streams that shares buffers, then by state.
  std::vector<std::optional<int>> slides_;
};

/// `order` with some adjacent axes moved to the inside.
Axes with_innermost(Axes order, int first, int last);
inline Axes channels_last(int rank, int channels) {
  return with_innermost(axis_range(0, rank), channels, channels + 1);
}

}  // namespace legato
