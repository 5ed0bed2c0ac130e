// Saving compiles every route afresh, so that the file does not depend on the calls that the program has had.
#include "file/codec.hpp"
#include "file/container.hpp"
#include "file/replace.hpp"
#include "graph/hash.hpp"
#include "graph/patterns.hpp"
#include "runtime/engine.hpp"
#include "runtime/saved_program.hpp"

namespace legato {
namespace {

/// Computes the constants, and gives each layer's weights a place for what the device makes of them.
void expect_packings(Graph& graph) {
  graph.compute_constants();
  for (Node* node : std::vector(graph.nodes())) {
    for (const auto* body : bodies_of(node->op)) expect_packings(**body);
    if (!has_weights(*node)) continue;
    op::Stored weights(node->inputs[1]->evaluate());
    weights.packing = std::make_shared<Packing>();
    graph.replace_constant(*node, 1, std::move(weights));
  }
  graph.prune();
}

class Saver {
 public:
  Saver(const detail::Engine& engine, std::string_view target) : device_(engine.settings().open()) {
    if (target.empty()) device_->adopt(engine.device().tuning());
    else device_->aim_at(target);
    const Blueprint& blueprint = engine.blueprint();
    SavedProgram program{.settings = engine.settings(),
                         .kernels = std::string(kernels_name()),

                         .graphs = saved(blueprint, engine.opening())};
    program.tuning = device_->tuning();
    if (const auto smaller = smaller_batches_of(blueprint))
      program.smaller_batches = file::encode(heap, saved(*smaller, nullptr));
    if (!has_all_routes_) program.model = blueprint.save_model(heap);
    // The tuning has it, and does not keep the file from other machines.
    if (!program.tuning.target.empty()) program.settings.device_options.erase("target");
    index = file::encode(heap, program);
  }

  file::Heap heap;
  file::Section index;

 private:
  static std::shared_ptr<Blueprint> smaller_batches_of(const Blueprint& blueprint) {
    try {
      return blueprint.outline.batch() > 1 ? blueprint.smaller_batches() : nullptr;
    } catch (const Error&) {
      return nullptr;  // The program takes none.
    }
  }

  SavedGraphs saved(const Blueprint& blueprint, const Binding* opening) {
    const Signature signature(blueprint.outline.ports);
    SavedGraphs graphs{blueprint.outline};
    has_all_routes_ &= blueprint.list_routes([&](Route route) {
      if (!route.refusal) save(route.draft, signature, opening);
      for (StageDraft& stage : route.stages) save(stage.draft, signature, nullptr);
      graphs.routes.push_back(std::move(route));
    });
    if (blueprint.outline.timeline) save(graphs.finish.emplace(blueprint.finish()), signature, nullptr);
    return graphs;
  }

  void save(Draft& draft, const Signature& signature, const Binding* call) {
    Graph& graph = draft.graph();
    expect_packings(graph);
    draft.cache.reset();
    if (!device_->tuning().target.empty()) {
      const Variant variant({.draft = Draft(graph.copy())}, signature, *device_);
      if (call != nullptr && variant.lowered) {
        Symbols symbols = call->symbols().unread();
        draft.cache = variant.lowered->executable().save(symbols, call->plan().regions, call->state->types(), heap);
      }
    }
    keep_one_packing(graph, draft.cache.has_value());
    draft.saved = file::encode(heap, graph);
    draft.forget_graph();
  }

  /// Weights that an earlier graph has in another form are taken from that, and packed when this graph is first needed.
  void keep_one_packing(Graph& graph, bool are_all_needed) {
    for (Node* node : graph.nodes()) {
      for (const auto* body : bodies_of(node->op)) keep_one_packing(**body, are_all_needed);
      const auto* stored = op_as<op::Stored>(node->op);
      if (!stored || !stored->packing || stored->packing->form.empty() || stored->packing->is_rounded) continue;
      const Tensor elements = stored->read();
      const Packing& first =
          first_packings_.emplace(hash_bytes({elements.data(), elements.bytes()}), *stored->packing).first->second;
      if (!are_all_needed && first.block.data() != stored->packing->block.data())
        *stored->packing = {.unpack = first.unpack};
    }
  }

  std::map<std::uint64_t, Packing> first_packings_;
  std::shared_ptr<Device> device_;
  bool has_all_routes_ = true;
};

}  // namespace

void Program::save(const std::filesystem::path& path, std::string_view target) const {
  file::require_writable(path);
  const Saver saver(*engine_, target);
  file::write(path, saver.heap, saver.index);
}

std::vector<std::byte> Program::to_bytes(std::string_view target) const {
  const Saver saver(*engine_, target);
  return file::to_bytes(saver.heap, saver.index);
}

}  // namespace legato
