#include "runtime/draft.hpp"

#include "file/codec.hpp"

namespace legato {

Draft::Draft(Graph graph)
    : outputs(static_cast<int>(graph.outputs.size())),
      next_states(static_cast<int>(graph.next_states.size())),
      graph_(std::make_shared<Graph>(std::move(graph))) {
  graph_->prune();
  for (const Node* node : graph_->nodes())
    if (const auto* input = op_as<op::Input>(node->op)) arguments.push_back(*input);
}

Graph& Draft::graph() {
  if (graph_) return *graph_;
  const Draft read(file::decode<Graph>(saved));
  require(read.arguments == arguments && read.outputs == outputs && read.next_states == next_states,
          "{}: it is damaged: a graph has other ports than it states", saved.image->name);
  return *(graph_ = read.graph_);
}

}  // namespace legato
