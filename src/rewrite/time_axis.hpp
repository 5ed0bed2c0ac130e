// Turns a graph over whole sequences into one that takes them a chunk at a time.
#pragma once

#include "graph/graph.hpp"
#include "graph/timeline.hpp"

namespace legato {

struct Streamed {
  /// `step` gives the outputs that run along time; `finish` takes no frames, and gives all outputs.
  /// The model's own states change only there, as a sequence is one step of the model.
  Graph step, finish;
  Timeline timeline;
  /// Both graphs have these states after the model's own. The first are the last call's inputs,
  /// without frames. The rest hold past frames, and what recurrent layers carry.
  std::vector<Type> kept;
  std::vector<std::optional<int>> time_axes;  ///< Of each output.
  Index delay = 0;                            ///< Input frames before every such output has begun.
};

/// `length` is the sequence's, and the highest of the graph's symbols. Throws, naming the node and
/// the reason, if an output depends on frames without bound or the graph cannot show that it does not.
Streamed stream_along_time(Graph whole, std::span<const Assumptions::Guard> guards, const Dim& length,
                           int first_free_symbol);

}  // namespace legato
