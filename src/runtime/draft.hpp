#pragma once

#include "file/section.hpp"
#include "graph/graph.hpp"

namespace legato {

/// A graph that is ready for a device: new, or still in a compiled file.
class Draft {
 public:
  std::vector<op::Input> arguments;  ///< The inputs and states that it reads.
  int outputs = 0, next_states = 0;
  file::Section saved;
  /// What `Executable::save` gave. With it, a device need not look at the graph until a call brings other shapes.
  std::optional<file::Section> cache;

  Draft() = default;
  explicit Draft(Graph graph);

  /// It is pruned, and the caller's to take.
  Graph& graph();
  /// Whether the device that the file was opened for can use the cache.
  bool is_cached() const { return cache && cache->image->is_tuned; }
  void forget_graph() { graph_ = nullptr; }

  auto fields() { return std::tie(arguments, outputs, next_states, saved, cache); }

 private:
  std::shared_ptr<Graph> graph_;
};

}  // namespace legato
