#pragma once

#include "graph/builder.hpp"

namespace legato {

/// Proposes a replacement for a value, or returns null. The driver checks the type, rewires the
/// users and removes what is no longer needed.
struct Rule {
  std::string_view name;
  Value* (*propose)(Builder& b, Value* y);
};

/// Puts a graph's nodes back one by one, with their inputs replaced as a pass has asked by then.
class Rebuild : public Builder {
 public:
  explicit Rebuild(Graph& graph) : Builder(graph), graph_(graph) {}

  /// `visit` sees each node once it is back, and may add others after it.
  void run(const std::vector<Node*>& nodes, const std::function<void(Node&)>& visit);
  void replace(const Value* value, Value* better) { replacements_[value] = better; }
  Value* current(Value* value) const;
  bool has_changed() const { return !replacements_.empty(); }

 private:
  Graph& graph_;
  std::unordered_map<const Value*, Value*> replacements_;
};

/// Applies the rules until none matches, or for a bounded number of sweeps.
void rewrite(Graph& graph, std::span<const Rule> rules);

/// Rules that help on every device, to be applied in this order.
std::vector<Rule> general_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> arithmetic_rules();

/// Rules that express an operator as matrix products or convolutions, for devices that want that.
std::vector<Rule> product_rules();
/// Those, and others that fill a CPU's vectors.
std::vector<Rule> vector_product_rules();
std::vector<Rule> fourier_rules();
/// In place of those, for a device that has no Fourier kernel.
Rule every_dft_as_products();

/// Keeps a table that is stored as f16 so.
Rule gather_before_widening();

/// Makes the products of a model that arrives quantized multiply its integers.
void multiply_levels(Graph& graph);

/// Finds LSTM and GRU cells that are spelled out as products and activations, and makes them layers of one step.
void recognise_cells(Graph& graph);
/// Makes small recurrent layers that do not depend on each other, such as the groups of a grouped one, directions of
/// one layer.
void merge_recurrent_layers(Graph& graph);

/// The last two, and the general rules, in their order, with a device's own rules.
void rewrite_for_kernels(Graph& graph, const std::vector<Rule>& own);

}  // namespace legato
