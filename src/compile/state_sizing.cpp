#include "compile/state_sizing.hpp"

namespace legato {
namespace {

/// Whether anything that is no state is joined onto the axis with this symbol.
bool is_appended_to(const Signature& signature, const Graph& graph, int symbol) {
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    if (const auto* concat = op_as<op::Concat>(node->op)) {
      const auto is_own = [&](const Value* part) { return part->dim(concat->axis).grows_with(symbol); };
      const auto is_new = [&](const Value* part) {
        return !is_own(part) && !signature.is_state_symbol(part->dim(concat->axis).last_symbol());
      };
      return std::ranges::any_of(node->inputs, is_own) && std::ranges::any_of(node->inputs, is_new);
    }
    if (const auto* choice = op_as<op::If>(node->op))
      return is_appended_to(signature, *choice->then_branch, symbol) ||
             is_appended_to(signature, *choice->else_branch, symbol);
    const auto* loop = op_as<op::Loop>(node->op);
    for (std::size_t i = 0; loop && i < loop->carried.size(); ++i) {
      for (int axis = 0; axis < loop->carried[i].rank(); ++axis) {
        const Dim& inside = loop->carried[i].shape[axis];
        if (contains(loop->defines, inside) && node->inputs[2 + i]->dim(axis).grows_with(symbol) &&
            is_appended_to(signature, *loop->body, inside.last_symbol()))
          return true;
      }
    }
    return loop && is_appended_to(signature, *loop->body, symbol);
  });
}

void note_growth(const Signature& signature, const Trace& trace, std::vector<StateSizing>& sizings) {
  for (std::size_t i = 0; i < sizings.size(); ++i) {
    const Type own = signature.state_type(i);
    for (int axis = 0; axis < own.rank(); ++axis) {
      if (own.shape[axis].is_constant() || contains(sizings[i].growing, axis)) continue;
      const int symbol = own.shape[axis].last_symbol();
      const Dim& next = trace.graph.next_states[i]->dim(axis);
      if ((next != own.shape[axis] && next.grows_with(symbol)) || is_appended_to(signature, trace.graph, symbol))
        sizings[i].growing.push_back(axis);
    }
  }
}

}  // namespace

std::vector<StateSizing> size_states(const Tracer& signature, const std::optional<Trace>& usual) {
  std::vector<StateSizing> sizings;
  for (std::size_t i = 0; i < signature.states.size(); ++i) sizings.push_back({signature.state_type(i), {}});
  const auto open =
      std::ranges::find_if(sizings, [](const StateSizing& sizing) { return !sizing.initial.is_static(); });
  if (open == sizings.end()) return sizings;
  if (!usual) {
    fail("the graph depends on the values of its inputs, so state '{}' needs a fixed shape",
         signature.states[open - sizings.begin()].name);
  }

  // The first step often takes another branch than those that append.
  constexpr std::size_t kMaxBranches = 16;
  note_growth(signature, *usual, sizings);
  for (std::size_t guard = usual->name_guards;
       guard < std::min(usual->guards.size(), usual->name_guards + kMaxBranches); ++guard)
    if (const auto other = signature.probe_otherwise(*usual, guard)) note_growth(signature, *other, sizings);

  for (std::size_t i = 0; i < sizings.size(); ++i) {
    for (int axis = 0; axis < sizings[i].initial.rank(); ++axis) {
      Dim& dim = sizings[i].initial.shape[axis];
      const Dim& next = usual->graph.next_states[i]->dim(axis);
      if (contains(sizings[i].growing, axis)) dim = 0;
      else if (dim.is_constant()) continue;
      else dim = signature.namesake(i, axis).value_or(signature.is_late_symbol(next.last_symbol()) ? dim : next);
    }
  }
  return sizings;
}

}  // namespace legato
