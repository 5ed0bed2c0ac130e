#pragma once

#include "import/onnx/call.hpp"

namespace legato::onnx {

/// Builds one step of a scan with `b`, in line if `subgraph` is null. Takes (states..., slices...) and gives
/// (states..., results...).
using ScanStep = std::function<Values(Builder& b, Subgraph* subgraph, const Values& arguments)>;

/// Steps along axis 0 of the sequences. Gives the last states, then each result stacked along axis 0.
Values scan_over(Call& n, const Values& states, const Values& sequences, const ScanStep& step);

/// Builds one iteration of a loop likewise. Gives (whether to go on, carried..., results...).
using LoopStep = std::function<Values(Builder& b, Subgraph* subgraph, Value* iteration, const Values& carried)>;

/// Runs at most `limit` times, and not at all unless `starts`. Gives the carried values, then the stacked results.
Values loop_over(Call& n, Value* limit, Value* starts, const Values& initial, const LoopStep& step);

/// Builds one arm of a branch, in line if `subgraph` is null.
using Arm = std::function<Results(bool is_then, Subgraph* subgraph)>;

Results choose(Call& n, Value* condition, const Arm& arm);

}  // namespace legato::onnx
