#pragma once

#include "import/onnx/call.hpp"

namespace legato::onnx {

/// Builds one step of a scan with `b`, in line if `subgraph` is null. Takes (states..., slices...) and gives
/// (states..., results...).
using ScanStep = std::function<Values(Builder& b, Subgraph* subgraph, const Values& arguments)>;

/// Steps along axis 0 of the sequences. Gives the last states, then each result stacked along axis 0.
Values scan_over(Call& n, const Values& states, const Values& sequences, const ScanStep& step);

}  // namespace legato::onnx
