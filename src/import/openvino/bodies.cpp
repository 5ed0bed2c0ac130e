// TensorIterator, Loop and If. docs/ir.md describes the lists that connect their bodies.
#include "graph/sizes.hpp"
#include "import/onnx/control.hpp"
#include "import/openvino/cell_loop.hpp"
#include "import/openvino/layers.hpp"
#include "import/openvino/port_maps.hpp"

namespace legato::openvino {
namespace {

using Body = std::shared_ptr<const onnx::GraphProto>;

constexpr Index kNoEdge = -1;

/// An input of the body, or an output of the layer.
struct Connection {
  Index source = 0;
  Index axis = 0, start = 0, end = -1, part_size = 1;
  Index stride = 0;  ///< 0 if it is not sliced.
};

Extents sized_list(Call& n, const std::string& attribute, std::size_t count, Index absent) {
  Extents list = n.find<Extents>(attribute).value_or(Extents(count, absent));
  require(list.size() == count, "{} has {} entries, not {}", attribute, list.size(), count);
  return list;
}

/// Without the attribute, they count up from `first`.
Extents sources(Call& n, const std::string& attribute, std::size_t usual_count, Index first, Index lowest,
                std::size_t limit) {
  Extents usual(usual_count);
  std::iota(usual.begin(), usual.end(), first);
  Extents list = n.find<Extents>(attribute).value_or(usual);
  for (const Index source : list)
    require(source >= lowest && source < static_cast<Index>(limit), "{} holds {}, where there are {} to choose from",
            attribute, source, limit);
  return list;
}

std::vector<Connection> connections(Call& n, const std::string& side, const Extents& from) {
  const auto list = [&](const char* name, Index absent) { return sized_list(n, side + name, from.size(), absent); };
  const Extents axes = list("axes", 0);
  const Extents strides = list("strides", 0);
  const Extents part_sizes = list("part_sizes", 1);
  const bool has_range = n.find<Extents>(side + "starts") || n.find<Extents>(side + "ends");
  const Extents starts = list("starts", 0);
  const Extents ends = list("ends", -1);
  std::vector<Connection> all;
  for (std::size_t i = 0; i < from.size(); ++i) {
    Connection& own = all.emplace_back(Connection{from[i], axes[i], starts[i], ends[i], part_sizes[i], strides[i]});
    if (own.stride == 0) continue;
    if (own.stride < 0 && !has_range) std::swap(own.start, own.end);
    require(own.part_size > 0 && own.part_size <= kMaxOpenAxis &&
                contains(std::array{Index{1}, Index{-1}, own.part_size, -own.part_size}, own.stride),
            "a stride of {} with parts of {} is not supported", own.stride, own.part_size);
  }
  return all;
}

/// OpenVINO's own implementations disagree on any other range.
void require_whole_range(const Connection& own, const Dim& length) {
  const auto [low, high] = own.stride > 0 ? std::pair(own.start, own.end) : std::pair(own.end, own.start);
  const bool reaches_end = high == -1 || (high >= 0 && (length == high || length - 1 == high));
  require(low == 0 && reaches_end, "going from {} to {} along an axis of {} is not supported, only all of it",
          own.start, own.end, length);
}

/// Its parts, along a new first axis and in the order of the iterations.
Value* as_steps(Builder& b, Value* x, const Connection& own) {
  const int axis = absolute_axis(own.axis, x->rank());
  require_whole_range(own, x->dim(axis));
  Shape shape = x->shape();
  shape[axis] = own.part_size;
  shape.insert(shape.begin() + axis, floor_div(x->dim(axis), own.part_size));
  Value* steps = b.move_axis(b.reshape(x, shape), axis, 0);
  return own.stride < 0 ? b.reverse(steps, 0) : steps;
}

Value* from_steps(Builder& b, Value* steps, const Connection& own) {
  const int axis = absolute_axis(own.axis, steps->rank() - 1);
  Shape shape = part(steps->shape(), 1, steps->rank());
  shape[axis] = shape[axis] * steps->dim(0);
  require_whole_range(own, shape[axis]);
  return b.reshape(b.move_axis(own.stride < 0 ? b.reverse(steps, 0) : steps, 0, axis), shape);
}

Value* inside(Subgraph* subgraph, Value* outer) { return subgraph ? subgraph->capture(outer) : outer; }

bool has_bodies(const onnx::GraphProto& graph) {
  const auto is_body = [](const auto& attribute) { return std::holds_alternative<Body>(attribute.second); };
  return std::ranges::any_of(
      graph.nodes, [&](const onnx::NodeProto& node) { return std::ranges::any_of(node.attributes, is_body); });
}

/// What TensorIterator and Loop share.
class Iteration {
 public:
  /// `first_input` is the first of the layer's inputs that is not about the loop itself.
  Iteration(Call& call, Index first_input) : n(call), body_(n.get<Body>("body")) {
    const std::size_t input_count = body_->inputs.size();
    const std::size_t output_count = body_->outputs.size();
    inputs_ = connections(n, "input_",
                          sources(n, "input_sources", input_count, first_input, kCurrentIteration, n.input_count()));
    require(inputs_.size() == input_count, "input_sources has {} entries, not {}", inputs_.size(), input_count);
    outputs_ = connections(n, "output_", sources(n, "output_sources", output_count, 0, 0, output_count));
    require(!outputs_.empty(), "it has no outputs");
    const Extents back_edges = sized_list(n, "back_edges", input_count, kNoEdge);
    for (std::size_t i = 0; i < input_count; ++i) add_input(i, back_edges[i]);
  }

  /// The number of slices, if any input is sliced.
  std::optional<Dim> length() const {
    std::optional<Dim> count;
    for (const auto& [input, steps] : sliced_) {
      require(!count || may_equal(*count, steps->dim(0)), "its inputs are cut into {} and {} parts", count.value_or(0),
              steps->dim(0));
      if (!count || steps->dim(0).is_constant()) count = steps->dim(0);
    }
    return count;
  }

  /// Runs the body at most `limit` times. Null stands for once for each slice.
  Values build(Value* limit, Value* starts, std::optional<Index> condition_output) {
    plan_outputs();
    const auto step = [&](Builder& b, Subgraph* subgraph, Value* iteration, const Values& carried) {
      const auto slice = [&](Value* steps) { return b.gather(inside(subgraph, steps), iteration, 0); };
      const Values results = run_body(b, subgraph, iteration, carried, slice);
      Value* goes_on = condition_output ? results[*condition_output] : b.scalar(DType::boolean, 1.0);
      return joined({goes_on}, joined(picked(results, next_), picked(results, stacked_)));
    };
    std::optional<Values> results = limit ? std::nullopt : as_one_operator();
    if (!limit) limit = n.scalar(DType::i64, length().value_or(0));
    return outputs_from(results ? *results : onnx::loop_over(n, limit, starts, initial_, step));
  }

 private:
  static Values picked(const Values& values, const Extents& positions) {
    Values some;
    for (const Index position : positions) some.push_back(values[position]);
    return some;
  }

  void add_input(std::size_t i, Index back_edge) {
    const Connection& own = inputs_[i];
    require(back_edge >= kNoEdge && back_edge < std::ssize(body_->outputs), "the body has no output {}", back_edge);
    if (own.source == kCurrentIteration) return;
    if (own.stride != 0) {
      require(back_edge == kNoEdge, "a back edge leads to '{}', which is a slice", body_->inputs[i].name);
      sliced_[i] = as_steps(n, n[own.source], own);
      return;
    }
    // What the body hands back as it got it is not carried, so that a constant stays one.
    if (back_edge == kNoEdge || body_->outputs[back_edge].name == body_->inputs[i].name) return;
    carried_[i] = initial_.size();
    initial_.push_back(n[own.source]);
    next_.push_back(back_edge);
  }

  template <class Slice>
  Values run_body(Builder& b, Subgraph* subgraph, Value* iteration, const Values& carried, const Slice& slice) const {
    Values arguments;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const Port& port = body_->inputs[i];
      if (inputs_[i].source == kCurrentIteration)
        arguments.push_back(b.cast(b.reshape(iteration, Shape(port.shape ? port.shape->size() : 0, 1)), port.dtype));
      else if (sliced_.contains(i)) arguments.push_back(slice(sliced_.at(i)));
      else if (carried_.contains(i)) arguments.push_back(carried[carried_.at(i)]);
      else arguments.push_back(inside(subgraph, n[inputs_[i].source]));
    }
    return n.run("body", arguments, subgraph).tensors();
  }

  /// The body's outputs in a graph of their own, to be looked at. `sample` gets what they were made from.
  Values try_body(Subgraph& inner, BodySample& sample) const {
    Value* iteration = inner.parameter({DType::i64, {}});
    for (const Value* first : initial_) sample.carried.push_back(inner.parameter(first->type));
    std::map<const Value*, Value*> slices;
    for (const auto& [input, steps] : sliced_)
      sample.slice = slices[steps] = inner.parameter({steps->dtype(), part(steps->shape(), 1, steps->rank())});
    Builder b(*inner.graph);
    return run_body(b, &inner, iteration, sample.carried, [&](const Value* steps) { return slices.at(steps); });
  }

  /// An output of the last iteration is carried, even if no back edge takes it. That needs its type, and so another
  /// pass over the body; where bodies nest, those passes would multiply, and every iteration's is kept instead.
  void plan_outputs() {
    Extents last;
    for (const Connection& own : outputs_) {
      if (own.stride == 0 && contains(next_, own.source)) continue;
      Extents& list = own.stride != 0 || has_bodies(*body_) ? stacked_ : last;
      if (!contains(list, own.source)) list.push_back(own.source);
    }
    if (last.empty()) return;
    const int first_inner_symbol = n.assumptions().late_length().last_symbol();
    Values captured;
    Subgraph inner(captured);
    BodySample sample;
    for (const Value* value : picked(try_body(inner, sample), last)) {
      Type type = value->type;
      for (Dim& dim : type.shape) dim = dim.last_symbol() < first_inner_symbol ? dim : 0;
      initial_.push_back(n.filled(type, 0));
    }
    next_ = joined(next_, last);
  }

  std::optional<Values> as_one_operator() const {
    const auto is_cell = [](const onnx::NodeProto& node) { return node.type.ends_with("Cell"); };
    if (sliced_.size() != 1 || std::ranges::count_if(body_->nodes, is_cell) != 1 || has_bodies(*body_)) return {};
    Values captured;
    Subgraph inner(captured);
    BodySample sample;
    const Values results = try_body(inner, sample);
    sample.next = picked(results, next_);
    sample.stacked = picked(results, stacked_);
    return as_sequence(n, sample, initial_, sliced_.begin()->second);
  }

  /// `results` holds the carried values, then the stacks.
  Values outputs_from(const Values& results) const {
    Values outputs;
    for (const Connection& own : outputs_) {
      if (own.stride == 0 && contains(next_, own.source)) {
        outputs.push_back(results[std::ranges::find(next_, own.source) - next_.begin()]);
        continue;
      }
      Value* steps = results[next_.size() + (std::ranges::find(stacked_, own.source) - stacked_.begin())];
      // The padding is for a loop that never runs.
      outputs.push_back(own.stride != 0 ? from_steps(n, steps, own) : n.pick(n.pad(steps, 0, 1, 0), 0, steps->dim(0)));
    }
    return outputs;
  }

  Call& n;
  Body body_;
  std::vector<Connection> inputs_, outputs_;
  std::map<std::size_t, Value*> sliced_;        ///< By the body's input.
  std::map<std::size_t, std::size_t> carried_;  ///< Likewise, the position in `initial_` and `next_`.
  Values initial_;
  Extents next_, stacked_;  ///< Outputs of the body.
};

Values tensor_iterator(Call& n) {
  Iteration iteration(n, 0);
  require(iteration.length().has_value(), "none of its inputs is sliced");
  return iteration.build(nullptr, n.scalar(DType::boolean, 1.0), {});
}

/// A negative count sets no limit.
Value* trip_limit(Call& n, const std::optional<Dim>& slices) {
  Value* trips = n.cast(n.reshape(n[0], {}), DType::i64);
  Value* most = slices ? n.scalar(DType::i64, *slices) : n.constant(Tensor::scalar(Index{INT64_MAX}));
  Value* bounded = slices ? n.min(trips, most) : trips;
  const auto known = sizes_in(*trips);
  if (known && !n.assumptions().is_late(known->front())) return n.is_negative(known->front()) ? most : bounded;
  return n.select(n.less(trips, 0.0), most, bounded);
}

Values loop(Call& n) {
  Iteration iteration(n, 2);
  const auto condition = n.find<Index>("condition_output");
  require(!condition || (*condition >= 0 && *condition < std::ssize(n.get<Body>("body")->outputs)),
          "the body has no output {} for a condition", condition.value_or(0));
  return iteration.build(trip_limit(n, iteration.length()), n[1], condition);
}

Results branch(Call& n) {
  n.ignore({"then_body", "else_body", "then_input_sources", "else_input_sources", "then_output_sources",
            "else_output_sources"});
  return onnx::choose(n, n[0], [&](bool is_then, Subgraph* subgraph) {
    const std::string arm = is_then ? "then_" : "else_";
    const Body body = n.get<Body>(arm + "body");
    Values arguments;
    for (const Index input : sources(n, arm + "input_sources", body->inputs.size(), 1, 0, n.input_count()))
      arguments.push_back(inside(subgraph, n[input]));
    const Results all = n.run(arm + "body", arguments, subgraph);
    Results results;
    for (const Index output : sources(n, arm + "output_sources", all.size(), 0, 0, all.size()))
      results.push_back(all[output]);
    return results;
  });
}

}  // namespace

void add_bodies(Table& table) {
  table["openvino.TensorIterator"] = table["legacy.TensorIterator"] = tensor_iterator;
  table["openvino.Loop"] = loop;
  table["openvino.If"] = branch;
}

}  // namespace legato::openvino
