#pragma once

#include <map>
#include <mutex>

#include "graph/graph.hpp"

namespace legato {

/// A program's counts of saturated values, by layer.
class Saturations {
 public:
  /// Gives the graph's fixed-point layers their counters.
  void attach(Graph& graph) {
    const std::scoped_lock lock(mutex_);
    for (Node* node : graph.nodes())
      if (auto* layer = op_as<op::Saturating>(node->op)) layer->saturations = &counters_[node->name];
  }

  std::map<std::string, Index> counts() const {
    const std::scoped_lock lock(mutex_);
    std::map<std::string, Index> counts;
    for (const auto& [layer, counter] : counters_)
      if (const Index count = counter; count > 0) counts[layer] = count;
    return counts;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::atomic<Index>> counters_;
};

}  // namespace legato
