#include "devices/cpu/bands.hpp"

#include <map>
#include <ranges>

namespace legato::cpu {
namespace {

constexpr std::size_t kLongestChain = 32;

template <class... Kinds>
bool is_any_of(const Op& op) {
  return (op_as<Kinds>(op) || ...);
}
bool only_shows(const Op& op) {
  return is_any_of<op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Concat>(op);
}
bool is_product(const Op& op) { return is_any_of<op::MatMul, op::Conv, op::Pool>(op); }
/// One stream decides everything here, or their number would change the last bits of each.
PerAxis for_one_stream(PerAxis extents) {
  extents[0] = 1;
  return extents;
}
double bytes_of(const Value* value, const PerAxis& extents) {
  return static_cast<double>(element_count(for_one_stream(extents))) * (value->dtype() == DType::u8 ? 1 : 4);
}

struct Costs {
  double work;
  double weights;  ///< In bytes, like the next. The right operand of a product counts, whether or not it is constant.
  double inner;    ///< What passes between the node's own steps.
};

/// The most bytes that a step of a band may touch, and how much of the cost of passing values that saves.
struct Fit {
  double bytes, saves;
};

bool takes_a_value_twice(const Link& link, const std::vector<Box>& needs) {
  for (std::size_t i = 0; i < needs.size(); ++i)
    for (std::size_t k = 0; k < i; ++k)
      if (link.inputs[i] == link.inputs[k] && needs[i] != needs[k]) return true;
  return false;
}

class Search {
 public:
  Search(const Graph& graph, const BoundGraph& bound, const Lowering& lowering)
      : lowering_(lowering), machine_(lowering.machine), links_(graph.value_count()) {
    for (const BoundNode& node : bound.nodes()) {
      const Value* result = lowering.epilogues.result_of(node.node);
      const bool suits = is_product(node.op) || only_shows(node.op) ||
                         is_any_of<op::Unary, op::Binary, op::Select, op::Cast, op::Quantize, op::AddLevels,
                                   op::Softmax, op::Normalize, op::Reduce>(node.op);
      const bool lacks_kernel = is_any_of<op::MatMul, op::Conv>(node.op) && !lowering.prepared.contains(node.node);
      if (!suits || lacks_kernel || result->known != Value::at_run ||
          !contains(std::array{DType::f32, DType::boolean, DType::u8}, result->dtype()) ||
          lowering.epilogues.has_taken(node.node) || contains(graph.next_states, result))
        continue;
      Link link{&node,
                result,
                {node.node->inputs.begin(), node.node->inputs.end()},
                bound.types_of(node.node->inputs),
                bound.type_of(result).extents()};
      if (const Prepared* prepared = prepared_for(link); prepared && prepared->addend)
        link.inputs.push_back(prepared->addend);
      const auto is_empty = [](const Type& type) { return element_count(type.extents()) == 0; };
      if (element_count(link.extents) > 0 && std::ranges::none_of(link.types, is_empty))
        links_[result->id] = std::move(link);
    }
  }

  void take(const Chain& chain) {
    for (const Link& link : chain.links) links_[link.result->id].reset();
  }

  /// The chain that gains most among those that end in a value.
  std::optional<Chain> best_chain_to(const Value* result, Fit fit) const {
    const std::optional<Link>& last = links_[result->id];
    if (!last || only_shows(last->bound->op) ||
        (!holds_much(*last) && std::ranges::none_of(last->inputs, [&](const Value* input) { return is_large(input); })))
      return {};
    Best best{fit};
    PerAxis band = for_one_stream(last->extents);
    for (std::size_t axis = 0; axis < band.size(); ++axis) {
      const Index length = band[axis];
      for (Index count = 2; band[axis] > 1; count *= 2) {
        constexpr Index kTile = 4;
        const Index even = (length + count - 1) / count;
        band[axis] = even > kTile && length > 2 * kTile ? round_up(even, kTile) : even;
        const Outcome outcome = try_band(*last, band, best);
        if (outcome == fits) return if_whole(std::move(best.chain));
        if (outcome == too_large) continue;
        band[axis] = length;
        break;
      }
    }
    return if_whole(std::move(best.chain));
  }

 private:
  struct Best {
    Fit fit;
    std::optional<Chain> chain{};
    double score = -INFINITY;
  };
  enum Outcome : std::uint8_t { impossible, too_large, fits };
  struct Wanted {
    Box box;
    int users = 0;
    bool is_stored = false;  ///< Even if a fused chain makes it.
  };

  /// A chain is found from a band in the middle, whose overlaps can cover an axis that those at the ends cut.
  static std::optional<Chain> if_whole(std::optional<Chain> chain) {
    if (!chain) return {};
    const PerAxis& extents = chain->links.front().extents;
    const Box first{PerAxis(extents.size()), chain->band};
    Box last = first;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      last.origin[axis] = (extents[axis] - 1) / chain->band[axis] * chain->band[axis];
      last.extents[axis] = extents[axis] - last.origin[axis];
    }
    return chain->cut_for(first) && chain->cut_for(last) ? std::move(chain) : std::nullopt;
  }

  const Prepared* prepared_for(const Link& link) const {
    const auto found = lowering_.prepared.find(link.bound->node);
    return found == lowering_.prepared.end() ? nullptr : &found->second;
  }
  bool is_large(double bytes) const { return bytes > 0.4 * static_cast<double>(machine_.own_cache); }
  bool is_large(const Value* value) const {
    return links_[value->id] && is_large(bytes_of(value, links_[value->id]->extents));
  }
  bool holds_much(const Link& link) const { return is_large(costs_of(link, for_one_stream(link.extents)).inner / 2); }
  double cost_of_passing(double bytes) const {
    return bytes * std::max(machine_.cost_of_byte(static_cast<Index>(2 * bytes)), Machine::kSharedByte);
  }

  Costs costs_of(const Link& link, const PerAxis& extents) const {
    constexpr double kPerElement = 6;
    const Op& op = link.bound->op;
    const auto elements = static_cast<double>(element_count(extents));
    if (!is_any_of<op::MatMul, op::Conv>(op)) return {only_shows(op) ? 0 : kPerElement * elements, 0, 0};
    const Extents b = link.types[1].extents();
    const auto* conv = op_as<op::Conv>(op);
    const Index columns = conv ? b[0] : b.back();
    const Index depth = conv ? element_count(b) / columns : b[b.size() - 2];
    const Prepared& prepared = *prepared_for(link);
    const auto batch = static_cast<int>(extents.size()) - 2;
    const Index matrices =
        conv ? 1 : std::min(element_count(part(extents, 0, batch)), element_count(b) / (depth * columns));
    const auto weights = static_cast<double>(matrices * depth * columns * bytes_of_weight(prepared.arithmetic));
    const double rate = machine_.cost_of_term(prepared.arithmetic);
    if (!prepared.winograd) return {elements * (rate * static_cast<double>(depth) + kPerElement), weights, 0};

    const WinogradForm& form = *prepared.winograd;
    const std::array windows = two_windows(*conv);
    const int channels = conv->channel_axis(static_cast<int>(extents.size()));
    const auto points = static_cast<double>(
        element_count(part(extents, 0, channels)) * form.points() *
        form.axes[0].tiles_for(conv->windows.size() > 1 ? extents[channels + 1] : 1, windows[0].dilation) *
        form.axes[1].tiles_for(extents.back(), windows[1].dilation));
    const auto matrix = static_cast<double>(form.groups() * b[0] * b[1]);
    const double inner = points * static_cast<double>(b[0] + b[1]);
    return {points * rate * matrix + kPerElement * inner, static_cast<double>(form.points()) * matrix * sizeof(float),
            inner * sizeof(float)};
  }

  /// Grows a chain backwards for a band from the middle, through the large values that nothing else uses.
  Outcome try_band(const Link& last, const PerAxis& band, Best& best) const {
    Box middle{PerAxis(band.size()), band};
    double bands = 1;
    double shares = 1;
    for (std::size_t axis = 1; axis < band.size(); ++axis) {
      const Index count = (last.extents[axis] + band[axis] - 1) / band[axis];
      middle.origin[axis] = (count - 1) / 2 * band[axis];
      bands *= static_cast<double>(count);
      shares *= static_cast<double>(last.extents[axis]) / static_cast<double>(band[axis]);
    }
    const bool is_eager = machine_.algorithms == Machine::eager;
    const auto cache = static_cast<double>(machine_.own_cache);
    std::map<int, Wanted> wanted{{last.result->id, {middle, last.result->users}}};
    std::vector<const Link*> chain;
    double saved = 0;
    double overhead = 0;
    double weights = 0;
    double busiest = 0;
    bool has_product = false;
    while (!wanted.empty() && chain.size() < kLongestChain) {
      const auto [id, own] = *wanted.rbegin();
      wanted.erase(id);
      const Link& link = links_[id].value();
      const auto needs = link.needs(own.box);
      if (!needs && !has_product && is_product(link.bound->op)) return impossible;
      if (!needs || own.users < link.result->users || takes_a_value_twice(link, *needs)) continue;
      chain.push_back(&link);

      const Op& op = link.bound->op;
      const bool is_pointwise = op_as<op::Pointwise>(op) != nullptr;
      const Costs whole = costs_of(link, for_one_stream(link.extents));
      const Costs part = costs_of(link, own.box.extents);
      if (chain.size() > 1 && !only_shows(op) && (own.is_stored || !is_pointwise) &&
          bytes_of(link.result, link.extents) > best.fit.bytes / 2)
        saved += cost_of_passing(bytes_of(link.result, link.extents));
      if (whole.inner > best.fit.bytes) saved += cost_of_passing(whole.inner);
      overhead += shares * part.work - whole.work +
                  (only_shows(op) ? 0
                                  : bands * Machine::kStep *
                                        (whole.inner > 0 ? 6
                                         : is_pointwise  ? 0.5
                                                         : 3));
      weights += part.weights;
      // Weights that no longer stay in the cache are fetched ahead, but a thin band has too little arithmetic to hide
      // that.
      const double waiting = part.weights * machine_.cost_of_byte(static_cast<Index>(part.weights));
      overhead += (bands - 1) * (Machine::overlapped(part.work, waiting) - part.work);
      double touched = bytes_of(link.result, own.box.extents) + part.inner;
      has_product = has_product || is_product(op);
      for (std::size_t i = 0; i < link.inputs.size(); ++i) {
        if (i == 1 && whole.weights > 0) continue;
        touched += bytes_of(link.inputs[i], (*needs)[i].extents);
        if (!is_large(link.inputs[i])) continue;
        Wanted& input = wanted.try_emplace(link.inputs[i]->id, Wanted{(*needs)[i]}).first->second;
        input.box.include((*needs)[i]);
        ++input.users;
        input.is_stored |= only_shows(op) ? own.is_stored : !is_pointwise;
      }
      if (!only_shows(op)) busiest = std::max(busiest, touched);

      const double rereading = (bands - 1) * weights * (busiest + weights < 0.8 * cache ? 0.1 : 0.25);
      if (busiest > best.fit.bytes && has_product) return too_large;
      const double loss = is_eager ? 0 : overhead + rereading;
      // A chain that stops here leaves the nodes before it to another, so going on must gain more than a little.
      const double score = 0.5 * best.fit.saves * saved - loss;
      if (!has_product || best.fit.saves * saved <= loss || score <= best.score) continue;
      // But it must not stop at a value that dwarfs its result, as attention's scores do. No other chain would keep
      // that small.
      const double most =
          std::max(8 * bytes_of(last.result, last.extents), static_cast<double>(machine_.shared_cache) / 8);
      const auto is_huge = [&](int pending) {
        return bytes_of(links_[pending]->result, links_[pending]->extents) > most;
      };
      if (std::ranges::any_of(std::views::keys(wanted), is_huge)) continue;
      best = {best.fit, Chain{{}, band}, score};
      for (const Link* member : chain) best.chain->links.push_back(*member);
    }
    return !has_product ? impossible : busiest < 0.2 * cache ? fits : too_large;
  }

  const Lowering& lowering_;
  const Machine& machine_;
  std::vector<std::optional<Link>> links_;  // By their results.
};

}  // namespace

std::optional<Chain::Cut> Chain::cut_for(const Box& result) const {
  Cut cut{{{links.front().result, result}}};
  for (const Link& link : links) {
    auto needs = link.needs(cut.boxes.at(link.result));
    if (!needs || takes_a_value_twice(link, *needs)) return {};
    for (std::size_t i = 0; i < link.inputs.size(); ++i)
      cut.boxes.try_emplace(link.inputs[i], (*needs)[i]).first->second.include((*needs)[i]);
    cut.needs.push_back(std::move(*needs));
  }
  return cut;
}

Bands::Bands(const Graph& graph, const BoundGraph& bound, const Lowering& lowering) {
  const auto is_worth_a_look = [&](const BoundNode& node) {
    const Value* value = node.node->outputs.data();
    return value->known == Value::at_run &&
           product(part(bound.type_of(value).shape, 1, value->rank())).value() * 32 > lowering.machine.own_cache;
  };
  if (std::ranges::none_of(bound.nodes(), is_worth_a_look)) return;
  Search search(graph, bound, lowering);
  const auto own = static_cast<double>(lowering.machine.own_cache);
  // Thinner bands would spend their time reading the other operand again, and attention would be split at its scores.
  const double least = lowering.machine.algorithms == Machine::eager ? 0 : 384 << 10;
  for (const Fit fit : {Fit{std::max(0.45 * own, least), 1}, Fit{1.5 * own, 0.5},
                        Fit{static_cast<double>(lowering.machine.shared_cache) / 4, 0.3}}) {
    for (const BoundNode& node : bound.nodes() | std::views::reverse) {
      auto chain = lowering.epilogues.has_taken(node.node)
                       ? std::nullopt
                       : search.best_chain_to(lowering.epilogues.result_of(node.node), fit);
      if (!chain) continue;
      search.take(*chain);
      for (const Link& link : chain->links) members_.insert(link.bound->node);
      chains_.emplace(node.node, std::move(*chain));
    }
  }
}

}  // namespace legato::cpu
