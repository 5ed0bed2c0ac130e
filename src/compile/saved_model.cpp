// The model itself in a compiled file, for the calls whose graphs could not be listed beforehand.
#include "compile/model_blueprint.hpp"
#include "file/codec.hpp"
#include "import/node_source.hpp"

namespace legato {
namespace {

struct SavedModel {
  onnx::ModelProto nodes;
  Options options;

  auto fields() {
    return std::tie(nodes, options.shapes, options.constants, options.state, options.time_axis, options.formats,
                    options.weights);
  }
  void after_reading() const {
    require(nodes.state_count <= std::min(nodes.graph.inputs.size(), nodes.graph.outputs.size()),
            "its model has {} states", nodes.state_count);
  }
};

}  // namespace

file::Section ModelBlueprint::save_model(file::Heap& heap) const {
  return file::encode(heap, SavedModel{nodes_of(model_).model, options_});
}

std::shared_ptr<Blueprint> reopen_model(const file::Section& section, bool for_vector_kernels) {
  auto saved = file::decode<SavedModel>(section);
  const Model model = model_of(std::move(saved.nodes), section.image->name);
  model.source()->require_supported();
  return std::make_shared<ModelBlueprint>(model, std::move(saved.options), for_vector_kernels);
}

}  // namespace legato
