#include "devices/reference/reference.hpp"

#include <legato/legato.hpp>

namespace legato::reference {
namespace {

class Interpreter final : public Plan {
 public:
  Interpreter(const Graph& graph, Symbols& symbols, const Regions& numbering, Types states, Evaluate evaluate)
      : graph_(graph), bound_(graph, symbols), evaluate_(evaluate) {
    regions = numbering;
    outputs = bound_.types_of(graph.outputs);
    set_states(states, bound_.types_of(graph.next_states));
  }

  void run(std::span<std::byte* const> bases, Conditions conditions) const override {
    std::vector<Tensor> values(graph_.value_count());
    std::vector<int> reads(values.size());
    for (const BoundNode& bound : bound_.nodes()) {
      if (conditions.may_cancel) Cancellation::check();
      const Node& node = *bound.node;
      std::vector<Tensor> inputs;
      for (const Value* input : node.inputs) {
        inputs.push_back(values[input->id]);
        if (++reads[input->id] == input->users) values[input->id] = Tensor();
      }
      const auto* input = op_as<op::Input>(bound.op);
      const std::vector<Tensor> results =
          input ? std::vector{read(*input, bases)}
                : within([&] { return node.name; }, [&] { return evaluate_(bound.op, inputs); });
      for (std::size_t i = 0; i < results.size(); ++i) values[node.outputs[i].id] = results[i];
    }

    for (int i = 0; i < regions.outputs; ++i) {
      const Tensor& result = values[graph_.outputs[i]->id];
      std::copy_n(result.data(), result.bytes(), bases[regions.output(i)]);
    }
    for (std::size_t i = 0; i < graph_.next_states.size(); ++i)
      next_state->slots[i].write(bases[regions.state(0)], values[graph_.next_states[i]->id].data());
  }

 private:
  Tensor read(const op::Input& input, std::span<std::byte* const> bases) const {
    if (input.is_state) return state->slots[input.index].read(bases[regions.state(0)]);
    return Tensor(TensorView(input.type.dtype, input.type.extents(), bases[Regions::input(input.index)]));
  }

  const Graph& graph_;
  BoundGraph bound_;
  Evaluate evaluate_;
};

class PlainGraph final : public Executable {
 public:
  PlainGraph(Graph graph, Evaluate evaluate) : graph_(std::move(graph)), evaluate_(evaluate) {
    graph_.prune();
    graph_.compute_constants();
  }

  bool takes_groups() const override { return false; }
  std::unique_ptr<Plan> bind(Symbols& symbols, const Regions& regions, Types states) override {
    return std::make_unique<Interpreter>(graph_, symbols, regions, states, evaluate_);
  }

 private:
  Graph graph_;
  Evaluate evaluate_;
};

class ReferenceDevice final : public Device {
 public:
  std::string description() const override { return "reference"; }
  std::unique_ptr<Executable> lower(Graph graph, const Dim&) override { return interpret(std::move(graph), evaluate); }
};

}  // namespace

std::unique_ptr<Executable> interpret(Graph graph, Evaluate evaluate) {
  return std::make_unique<PlainGraph>(std::move(graph), evaluate);
}

DeviceKind kind() {
  return {{}, [](const DeviceOptions&, std::string_view) -> std::unique_ptr<Device> {
            return std::make_unique<ReferenceDevice>();
          }};
}

}  // namespace legato::reference
