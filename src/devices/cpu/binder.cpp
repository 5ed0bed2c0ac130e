#include "devices/cpu/binder.hpp"

namespace legato::cpu {

Binder::Binder(const Graph& graph, const BoundGraph& bound, const Lowering& lowering, const Plan& plan)
    : ViewBinder(graph, bound, lowering.epilogues, plan, serial), lowering_(lowering) {
  const Bands bands(graph, bound, lowering);
  for (const BoundNode& node : bound.nodes()) {
    if (const Chain* chain = bands.chain_to(node.node)) bind_in_bands(*chain);
    else if (!lowering.epilogues.has_taken(node.node) && !bands.has(node.node)) bind_node(node.node, node.op);
  }
  write_results();
}

bool Binder::bind_kernel(const Op& op) {
  return std::visit([&](const auto& actual) { return bind(actual); }, op);
}

View Binder::with_slack(std::size_t i, int axis) {
  if (as_view(i) && has_slack(view(i), axis)) return view(i);
  return view_in_order(i, with_innermost(input(i).order(), axis, axis + 1));
}

bool Binder::bind(const op::Gather& op) {
  if ((input_type(1) != DType::i64 && input_type(1) != DType::i32) || input(0).pieces.empty()) return false;
  const Gathering gather = gathering(op);
  const auto encode = [gather](const Task&, Encoder& encoder) {
    auto loops = loops_over(gather.order, gather.data, gather.indices, gather.to);
    const bool has_runs = !loops.empty() && loops.back().stride == std::array<Index, 3>{1, 0, 1};
    const Index run = has_runs ? take_innermost(loops).count : 1;
    const Loop<3> inner = take_innermost(loops);
    encoder.step(GatherParams{encoder.address(gather.data), encoder.address(gather.indices), encoder.address(gather.to),
                              encoder.element_size(gather.to), encoder.element_size(gather.indices),
                              encoder.table(loops), inner, run, gather.length, gather.stride});
  };
  schedule_.add({.reads = gather.reads, .writes = {gather.to}, .encode = encode, .may_fail = true});
  return define(gather.to);
}

}  // namespace legato::cpu
