// Exporters spell out a cell that runs one step at a time. As a layer, its gates never leave the registers.
#include "rewrite/affine.hpp"
#include "rewrite/rewrite.hpp"

namespace legato {
namespace {

using op::Binary;
using op::Recurrent;
using op::Unary;
using Pair = std::pair<Value*, Value*>;

/// The operands of a sum or product in both orders, or those of a difference in theirs. None may be broadcast.
std::vector<Pair> operands(Value* y, Binary::Kind kind) {
  const auto* binary = y->made_by<Binary>();
  if (!binary || binary->kind != kind) return {};
  const auto fits = [&](Value* x) { return x->shape() == y->shape() || single_value(*x) == 1; };
  if (!std::ranges::all_of(y->node->inputs, fits)) return {};
  const Pair pair{y->input(0), y->input(1)};
  return kind == Binary::sub ? std::vector{pair} : std::vector<Pair>{pair, {pair.second, pair.first}};
}

Value* argument(const Value* y, Unary::Kind kind) {
  const auto* unary = y->made_by<Unary>();
  return unary && unary->kind == kind ? y->input(0) : nullptr;
}

std::optional<Affine> activated(const Value* y, Unary::Kind kind) {
  Value* sum = argument(y, kind);
  return sum ? Affine::of(sum) : std::nullopt;
}

struct Cell {
  Recurrent layer;
  std::vector<Affine> gates;  ///< In the layer's order, all with a term for `hidden`.
  Value* hidden = nullptr;
  Value* memory = nullptr;
  Affine scaled_by_reset{};
  Value* next_hidden = nullptr;
  Value* next_memory = nullptr;

  /// Whether all gates take the same inputs, of which `hidden` is one and is as wide as the result.
  bool is_whole() const {
    const auto is_like_first = [&](const Affine& gate) {
      return std::ranges::is_permutation(gate.terms, gates[0].terms, {}, &Affine::Term::input, &Affine::Term::input);
    };
    return gates[0].terms.size() > 1 && gates[0].term_for(hidden) &&
           product(hidden->shape()) == product(next_hidden->shape()) && std::ranges::all_of(gates, is_like_first);
  }
};

/// h = sigmoid(o) * tanh(c), where c = sigmoid(f) * c0 + sigmoid(i) * tanh(g)
std::optional<Cell> match_lstm(Value* h) {
  for (const auto& [output, squashed] : operands(h, Binary::mul)) {
    Value* c = argument(squashed, Unary::tanh);
    const auto o = c ? activated(output, Unary::sigmoid) : std::nullopt;
    if (!o) continue;
    for (const auto& [kept, added] : operands(c, Binary::add)) {
      for (const auto& [forget, memory] : operands(kept, Binary::mul)) {
        for (const auto& [input, candidate] : operands(added, Binary::mul)) {
          const auto f = activated(forget, Unary::sigmoid);
          const auto i = activated(input, Unary::sigmoid);
          const auto g = activated(candidate, Unary::tanh);
          if (!f || !i || !g || memory->shape() != h->shape()) continue;
          // Any input of the right width serves. The state is likely to be the last.
          for (auto term = o->terms.rbegin(); term != o->terms.rend(); ++term) {
            Cell cell{{.cell = Recurrent::lstm}, {*i, *o, *f, *g}, term->input, memory, {}, h, c};
            if (cell.is_whole()) return cell;
          }
        }
      }
    }
  }
  return {};
}

/// The update gate, the old state and the candidate in (1 - z) * n + z * h0 or n + z * (h0 - n).
std::vector<std::array<Value*, 3>> blends(Value* h) {
  std::vector<std::array<Value*, 3>> found;
  for (const auto& [first, second] : operands(h, Binary::add)) {
    for (const auto& [update, other] : operands(second, Binary::mul)) {
      for (const auto& [old, candidate] : operands(other, Binary::sub))
        if (candidate == first) found.push_back({update, old, candidate});
      for (const auto& [complement, candidate] : operands(first, Binary::mul))
        for (const auto& [one, same] : operands(complement, Binary::sub))
          if (same == update && single_value(*one) == 1) found.push_back({update, other, candidate});
    }
  }
  return found;
}

/// The candidate is tanh(x W + r * (h0 R)).
std::optional<Cell> match_gru(Value* h) {
  for (const auto& [update, old, candidate] : blends(h)) {
    const auto z = activated(update, Unary::sigmoid);
    Value* sum = argument(candidate, Unary::tanh);
    if (!z || !sum) continue;
    for (const auto& [fresh, recalled] : operands(sum, Binary::add)) {
      for (const auto& [reset, past] : operands(recalled, Binary::mul)) {
        const auto r = activated(reset, Unary::sigmoid);
        auto n = Affine::of(fresh);
        const auto scaled = Affine::of(past);
        Value* hidden = behind_reshapes(old);
        if (!r || !n || !scaled || scaled->terms.size() != 1 || !scaled->term_for(hidden) || n->term_for(hidden))
          continue;
        n->terms.push_back(scaled->terms.front());
        Cell cell{{.cell = Recurrent::gru, .reset_after_product = true}, {*z, *r, *n}, hidden, nullptr, *scaled, h};
        if (cell.is_whole()) return cell;
      }
    }
  }
  return {};
}

void build(Rebuild& b, Cell cell) {
  const Shape shape = cell.next_hidden->shape();
  const Index size = shape.back().value();
  const Dim rows = product(std::span(shape).first(shape.size() - 1));
  const Dim width = size * cell.layer.gates();
  const auto weights_for = [&](const Value* input) {
    Values parts;
    for (const Affine& gate : cell.gates)
      parts.push_back(b.reshape(gate.term_for(input)->weights.make(b), {input->dim(-1), size}));
    return b.concat(parts, 1);
  };
  Values biases;
  for (const Affine& gate : cell.gates) biases.push_back(gate.bias(b, size));
  Value* projected = b.concat(biases, 0);
  for (const Affine::Term& term : cell.gates[0].terms) {
    if (term.input == cell.hidden) continue;
    projected = b.add(b.matmul(b.reshape(b.current(term.input), {rows, term.input->dim(-1)}), weights_for(term.input)),
                      projected);
  }

  const auto state = [&](Value* value) { return b.reshape(b.current(value), {rows, 1, size}); };
  Value* extras = cell.memory ? b.filled({DType::f32, {0}}, 0) : cell.scaled_by_reset.bias(b, size);
  Values inputs{b.reshape(projected, {rows, 1, 1, width}),
                b.with_rank(b.transpose(weights_for(cell.hidden), {1, 0}), 3), b.with_rank(extras, 2),
                state(cell.hidden)};
  if (cell.memory) inputs.push_back(state(cell.memory));
  cell.layer.directions.emplace_back();
  Node& layer = b.node(cell.layer, inputs);
  b.replace(cell.next_hidden, b.reshape(layer.output(), shape));
  if (cell.memory) b.replace(cell.next_memory, b.reshape(&layer.outputs.back(), shape));
}

}  // namespace

void recognise_cells(Graph& graph) {
  graph.prune();
  std::unordered_map<const Value*, Cell> cells;  // By their first results.
  for (Node* node : graph.nodes()) {
    Value* h = node->output();
    if (h->known != Value::at_run || h->dtype() != DType::f32) continue;
    if (const auto lstm = match_lstm(h)) cells.emplace(lstm->next_memory, *lstm);
    else if (const auto gru = match_gru(h)) cells.emplace(h, *gru);
  }
  if (cells.empty()) return;
  Rebuild b(graph);
  b.run(graph.take_nodes(), [&](Node& node) {
    if (const auto found = cells.find(node.output()); found != cells.end()) build(b, found->second);
  });
}

}  // namespace legato
