#include "compile/find_state.hpp"

#include <regex>

#include "compile/tracer.hpp"

namespace legato {
namespace {

/// How an input shows in a value, from the weakest sign of being its earlier self to the strongest.
enum class Evidence : std::uint8_t {
  none,
  depends,    ///< In any way.
  carried,    ///< Through nothing but movement and pointwise arithmetic, as in a cache or a gate.
  named,      ///< The names differ only in words such as "in", "out" and "next".
  recurrent,  ///< As the initial state of a recurrent layer whose final state this is.
};

std::vector<std::string> words_of(const std::string& name) {
  static const std::regex kWord("[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+");
  constexpr std::size_t kMaxLength = 256;
  const std::string text = name.substr(0, kMaxLength);
  std::vector<std::string> words(std::sregex_token_iterator(text.begin(), text.end(), kWord), {});
  for (std::string& word : words)
    std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  return words;
}

bool is_one_of(const std::string& word, std::initializer_list<std::string_view> words) { return contains(words, word); }

bool has_word(const std::string& name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words_of(name), [&](const std::string& word) { return is_one_of(word, words); });
}

bool sounds_like_state(const std::string& name) {
  return has_word(name, {"state", "states", "cache", "caches", "cached", "past", "prev", "previous", "h", "c", "hidden",
                         "cell", "mem", "memory", "history", "buffer", "context", "carry", "processed"});
}

/// The name without the words that say which end of a step it is.
std::vector<std::string> stem(const std::string& name) {
  std::vector<std::string> words = words_of(name);
  if (name.starts_with("past_key_values")) words.erase(words.begin(), words.begin() + 3);
  if (words.size() == 2 && words[1] == "0" && is_one_of(words[0], {"h", "c"})) words.pop_back();
  for (std::string& word : words)
    if (is_one_of(word, {"hn", "cn"})) word.pop_back();
  std::erase_if(words, [](const std::string& word) {
    return is_one_of(word, {"in", "out", "input", "output", "n", "new", "old", "next", "prev", "previous", "past",
                            "present", "init", "initial", "final", "updated"});
  });
  const auto is_number = [](const std::string& word) { return std::isdigit(word.front()) != 0; };
  if (std::ranges::all_of(words, is_number)) words.clear();  // Exporters number ports in no common order.
  return words;
}

/// How one input shows in each of the graph's values.
std::vector<Evidence> follow(const Graph& graph, int input) {
  std::vector<Evidence> evidence(graph.value_count());
  for (const Node* node : graph.nodes()) {
    const auto* source = op_as<op::Input>(node->op);
    Evidence best = source && source->index == input ? Evidence::carried : Evidence::none;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
      Evidence limit =
          op_as<op::Pointwise>(node->op) || op_as<op::Pad>(node->op) ? Evidence::carried : Evidence::depends;
      if (moves(node->op, i)) limit = Evidence::recurrent;
      best = std::max(best, std::min(limit, evidence[node->inputs[i]->id]));
    }
    for (std::size_t i = 0; i < node->outputs.size(); ++i) {
      const bool is_final_state = op_as<op::Recurrent>(node->op) && i > 0 &&
                                  evidence[node->inputs[op::Recurrent::hidden + i - 1]->id] >= Evidence::carried;
      evidence[node->outputs[i].id] = is_final_state ? Evidence::recurrent : best;
    }
  }
  return evidence;
}

struct Candidate {
  StatePair pair;
  Evidence evidence;
  /// The first input and lists of lengths are not states unless their names say otherwise. They
  /// still compete for outputs.
  bool is_signal;
  /// A mask or a residual also carries an input to an output of its shape, so that alone is not enough.
  bool is_plausible;
};

std::vector<Candidate> find_candidates(const Tracer& tracer) {
  std::optional<Trace> probed = tracer.probe();
  if (!probed) fail("the graph depends on the values of its inputs, so its states cannot be found; list them instead");
  Trace& trace = *probed;
  trace.graph.prune();
  std::vector<std::vector<std::string>> output_stems;
  for (const Port& output : tracer.outputs) output_stems.push_back(stem(output.name));

  std::vector<Candidate> candidates;
  for (int i = 0; i < std::ssize(tracer.inputs); ++i) {
    const Port& input = tracer.inputs[i];
    const std::vector<Evidence> flow = follow(trace.graph, i);
    const std::vector<std::string> input_stem = stem(input.name);
    const bool says_state = sounds_like_state(input.name);
    const bool is_signal = !says_state && (i == 0 || has_word(input.name, {"length", "lengths", "len", "lens"}));
    const auto outputs_reached =
        std::ranges::count_if(trace.graph.outputs, [&](const Value* y) { return flow[y->id] != Evidence::none; });
    for (std::size_t k = 0; k < tracer.outputs.size(); ++k) {
      const Value& output = *trace.graph.outputs[k];
      if (output.dtype() != input.dtype || !may_fit(input, output.shape())) continue;
      const bool is_named = !input_stem.empty() && input_stem == output_stems[k];
      const Evidence evidence = std::max(is_named ? Evidence::named : Evidence::none, flow[output.id]);
      if (evidence == Evidence::none) continue;
      const bool reaches_others = outputs_reached > (flow[output.id] == Evidence::none ? 0 : 1);
      const bool is_plausible = says_state || evidence == Evidence::recurrent ||
                                (evidence >= Evidence::carried && reaches_others) ||
                                (is_named && has_word(tracer.outputs[k].name, {"new", "next", "updated"}));
      candidates.push_back(
          {{input.name, tracer.outputs[k].name}, evidence, is_signal && evidence != Evidence::recurrent, is_plausible});
    }
  }
  return candidates;
}

bool conflict(const StatePair& a, const StatePair& b) { return a.input == b.input || a.output == b.output; }

}  // namespace

std::vector<StatePair> find_state_pairs(const Model& model, const Options& options) {
  const Tracer tracer(model, options);
  std::vector<Candidate> open = find_candidates(tracer);
  std::vector<StatePair> found;
  for (bool progressed = true; progressed;) {
    const auto is_certain = [&](const Candidate& candidate) {
      const auto is_rival = [&](const Candidate& other) {
        return &other != &candidate && conflict(other.pair, candidate.pair) && other.evidence >= candidate.evidence &&
               !(other.is_signal && sounds_like_state(candidate.pair.input) && other.evidence < Evidence::named);
      };
      return !candidate.is_signal && candidate.is_plausible && std::ranges::none_of(open, is_rival);
    };
    const auto certain = std::ranges::find_if(open, is_certain);
    progressed = certain != open.end();
    if (!progressed) continue;
    found.push_back(certain->pair);
    std::erase_if(open, [&](const Candidate& other) { return conflict(other.pair, found.back()); });
  }

  if (std::ranges::all_of(open, &Candidate::is_signal)) {
    std::ranges::sort(found, {}, [&](const StatePair& pair) { return tracer.find_input(pair.input); });
    return found;
  }
  std::vector<std::string> considered;
  considered.reserve(open.size());
  for (const Candidate& candidate : open)
    considered.push_back(fmt::format("'{}' <- '{}'", candidate.pair.input, candidate.pair.output));
  fail(
      "cannot tell which inputs and outputs are states; the pairs in doubt are {}. List the states instead, or turn "
      "state off",
      comma_list(considered));
}

}  // namespace legato
