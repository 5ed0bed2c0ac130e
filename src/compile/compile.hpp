#pragma once

#include "runtime/blueprint.hpp"

namespace legato {

/// By the names of nodes.
using LayerPrecisions = std::map<std::string, std::string>;

/// Its caller answers for the error.
Program compile(const Model& model, const Options& options, const LayerPrecisions& layers);

/// The options' states are settled.
std::shared_ptr<Blueprint> fixed_point_blueprint(const Model& model, const Options& options,
                                                 const LayerPrecisions& layers);

/// One step. Its errors name the sample.
Outputs run_sample(Stream& stream, const Sample& sample, std::size_t number);

}  // namespace legato
