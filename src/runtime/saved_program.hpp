// The index of a compiled file.
#pragma once

#include "runtime/blueprint.hpp"

namespace legato {

struct SavedGraphs {
  Outline outline;
  std::vector<Route> routes;
  std::optional<Draft> finish;

  auto fields() { return std::tie(outline, routes, finish); }
  void after_reading() const {
    require(!outline.timeline || (finish && !routes.empty()), "it has no graphs for its time axis");
  }
};

struct SavedProgram {
  Settings settings;
  /// Packed weights and plans are a cache, for the release whose kernels have this name and for this tuning.
  std::string kernels;
  Tuning tuning;
  SavedGraphs graphs;
  std::optional<file::Section> smaller_batches;  ///< Their `SavedGraphs`.
  std::optional<file::Section> model;            ///< Only if some calls have no route.

  auto fields() { return std::tie(settings, kernels, tuning, graphs, smaller_batches, model); }
};

/// A hash of the sources that decide what packed weights and plans mean. The build writes it.
std::string_view kernels_name();

}  // namespace legato
