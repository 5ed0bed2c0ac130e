// Branches and loops. What shapes and small inputs decide is resolved while the graph is built.
#include "import/onnx/control.hpp"

#include "graph/sizes.hpp"

namespace legato::onnx {
namespace {

/// A loop that carries a sequence has to be unrolled.
constexpr Index kMaxUnrolledWithSequence = 1 << 16;

/// Opens the axes in which two types differ, or that only the inner graph can size. Returns whether it changed any.
bool generalize(Call& n, Type& type, const Type& other, int first_inner_symbol, std::vector<Dim>& defines) {
  require(type.dtype == other.dtype && type.rank() == other.rank(),
          "a value is {} on one path and {} on another, and tensor data chooses the path", type, other);
  bool changed = false;
  for (int axis = 0; axis < type.rank(); ++axis) {
    Dim& dim = type.shape[axis];
    if (contains(defines, dim) || (dim == other.shape[axis] && dim.last_symbol() < first_inner_symbol)) continue;
    dim = defines.emplace_back(n.assumptions().late_length());
    changed = true;
  }
  return changed;
}

int next_symbol(Call& n) { return n.assumptions().late_length().last_symbol(); }

Results outputs_of(Node& node) {
  Results results;
  for (Value& output : node.outputs) results.push_back({&output});
  return results;
}

/// 1 or 0, if a condition can be settled now.
std::optional<bool> settled(Call& n, Value* condition) {
  const auto sizes = sizes_in(*condition);
  if (!sizes || sizes->size() != 1 || n.assumptions().is_late(sizes->front())) return {};
  return n.holds(1 - is_equal(sizes->front(), 0));
}

Value* as_flag(Builder& b, Value* condition) { return b.cast(b.reshape(condition, {}), DType::boolean); }

Results branch(Call& n) {
  n.ignore({"then_branch", "else_branch"});
  return choose(n, n[0], [&](bool is_then, Subgraph* subgraph) {
    return n.run(is_then ? "then_branch" : "else_branch", {}, subgraph);
  });
}

/// A loop in any of ONNX's forms.
struct Repetition {
  /// Builds one iteration with `b`, in line if `subgraph` is null. Gives (condition, carried..., stacked...).
  using Body = std::function<Results(Builder& b, Subgraph* subgraph, Value* iteration, const Results& carried)>;

  Call& n;
  Value* limit;
  Value* condition;
  Results initial;
  Body body;

  Results build() {
    const bool carries_sequence = std::ranges::any_of(initial, [](const Item& item) { return item.tensor == nullptr; });
    const double count = carries_sequence ? static_cast<double>(n.assumptions().fix(*limit).as<Index>()[0])
                                          : single_value(*limit).value_or(0);
    if (carries_sequence)
      require(count <= kMaxUnrolledWithSequence, "a loop that carries a sequence may run {} times at most",
              kMaxUnrolledWithSequence);
    if (carries_sequence || (count > 0 && count <= static_cast<double>(n.assumptions().longest_unrolled) &&
                             n.assumptions().may_unroll(static_cast<Index>(count))))
      if (auto results = unrolled(static_cast<Index>(count), carries_sequence)) return std::move(*results);
    return kept();
  }

 private:
  Results iterate(Builder& b, Subgraph* subgraph, Value* iteration, const Results& carried) const {
    Results results = body(b, subgraph, iteration, carried);
    require(results.size() > carried.size() && results[0].tensor, "the body gives too few outputs");
    return results;
  }

  std::optional<Results> unrolled(Index count, bool may_specialise) const {
    Results carried = initial;
    std::vector<Values> stacks;
    Value* goes_on = condition;
    Index done = 0;
    for (; done < count; ++done) {
      const auto known = goes_on->is_constant() || may_specialise ? settled(n, goes_on) : std::nullopt;
      if (!known) return {};
      if (!*known) break;
      const Results results = iterate(n, nullptr, n.constant(Tensor::scalar(done)), carried);
      goes_on = results[0].tensor;
      std::copy_n(results.begin() + 1, carried.size(), carried.begin());
      stacks.resize(results.size() - 1 - carried.size());
      for (std::size_t i = 0; i < stacks.size(); ++i)
        stacks[i].push_back(n.insert_axis(Results(results[1 + carried.size() + i]).tensors()[0], 0));
    }
    if (done == 0 && !may_specialise) return {};  // Only the body can tell the types of the empty stacks.
    for (const Values& stack : stacks) carried.push_back({n.concat(stack, 0)});
    return carried;
  }

  Results kept() const {
    const Values starts = initial.tensors();
    op::Loop loop{.carried = types_of(starts)};
    Values arguments;
    int first_inner_symbol = 0;
    // The body is built again until the carried values' types cover what it makes of them.
    for (bool is_stable = false; !is_stable;) {
      first_inner_symbol = next_symbol(n);
      arguments.clear();
      Subgraph inner(arguments);
      Builder b(*inner.graph);
      b.name = n.name;
      Value* iteration = inner.parameter({DType::i64, {}});
      Results carried;
      for (const Type& type : loop.carried) carried.push_back({inner.parameter(type)});
      loop.body = inner.graph;
      loop.body->outputs = iterate(b, &inner, iteration, carried).tensors();
      loop.body->outputs[0] = as_flag(b, loop.body->outputs[0]);
      is_stable = true;
      for (std::size_t i = 0; i < starts.size(); ++i)
        if (generalize(n, loop.carried[i], loop.body->outputs[i + 1]->type, first_inner_symbol, loop.defines))
          is_stable = false;
    }

    const bool runs_to_limit = single_value(*condition) == 1 && single_value(*loop.body->outputs[0]) == 1;
    const auto most = runs_to_limit ? sizes_in(*limit) : std::nullopt;
    const Dim count = most ? max(most->front(), 0) : n.assumptions().late_length();
    loop.results = loop.carried;
    for (const Value* slice : part(loop.body->outputs, starts.size() + 1, loop.body->outputs.size())) {
      Type type = slice->type;
      std::vector<Dim> opened;
      // A carried length may change after the last slice is taken, so the stack gets symbols of its own.
      generalize(n, type, slice->type, loop.defines.empty() ? first_inner_symbol : loop.defines.front().last_symbol(),
                 opened);
      loop.defines = joined(loop.defines, opened);
      loop.results.push_back({type.dtype, joined({count}, type.shape)});
    }
    if (!most) loop.defines.push_back(count);
    require(!loop.results.empty(), "the loop has no outputs");
    return outputs_of(n.node(loop, joined(joined({limit, condition}, starts), arguments)));
  }
};

Value* always(Builder& b) { return b.constant(Tensor::scalar(true)); }

/// Whether a body hands a carried value back as it got it. TensorFlow's loops carry their weights so.
bool is_handed_back(const GraphProto& body, std::size_t carried) {
  if (carried + 2 >= body.inputs.size() || carried + 1 >= body.outputs.size()) return false;
  const std::vector input{body.inputs[carried + 2].name};
  const std::vector output{body.outputs[carried + 1].name};
  const auto copies = [&](const NodeProto& node) {
    return node.type == "Identity" && node.inputs == input && node.outputs == output;
  };
  return input == output || std::ranges::any_of(body.nodes, copies);
}

Results loop(Call& n) {
  require(n.has(0) || n.has(1), "a loop with neither a count nor a condition never ends");
  const auto proto = n.get<std::shared_ptr<const GraphProto>>("body");
  Results initial;
  Extents unchanging;  // These are not carried, so that constants among them stay constant.
  for (std::size_t i = 2; i < n.input_count(); ++i) {
    if (n.has(i) && is_handed_back(*proto, i - 2)) unchanging.push_back(static_cast<Index>(i) - 2);
    else initial.push_back(n.item(i));
  }
  const auto with_unchanging = [&](Results list, Subgraph* subgraph) {
    for (const Index i : unchanging) list.insert(list.begin() + i, {subgraph ? subgraph->capture(n[i + 2]) : n[i + 2]});
    return list;
  };
  if (initial.empty() && proto->outputs.size() == unchanging.size() + 1) return with_unchanging({}, nullptr);

  const auto body = [&](Builder& b, Subgraph* subgraph, Value* iteration, const Results& carried) {
    Results arguments = with_unchanging(carried, subgraph);
    arguments.insert(arguments.begin(), {{iteration}, {always(b)}});
    Results results = n.run("body", arguments, subgraph);
    for (auto i = unchanging.rbegin(); i != unchanging.rend(); ++i) results.erase(results.begin() + 1 + *i);
    if (!n.has(1) && !results.empty()) results[0] = {always(b)};
    return results;
  };
  Value* limit = n.has(0) ? n.cast(n.reshape(n[0], {}), DType::i64) : n.constant(Tensor::scalar(Index{INT64_MAX}));
  return with_unchanging(Repetition{n, limit, n.has(1) ? as_flag(n, n[1]) : always(n), initial, body}.build(), nullptr);
}

Results scan(Call& n) {
  require(n.opset >= 9, "the form with a batch axis, of operator set 8, is not supported");
  const Values inputs = n.all_inputs();
  const auto scanned = n.get<Index>("num_scan_inputs");
  require(scanned > 0 && scanned <= std::ssize(inputs), "{} of {} inputs cannot be scanned", scanned, inputs.size());
  const std::size_t states = inputs.size() - scanned;
  const auto entry = [&](std::string_view attribute, std::size_t i) {
    const Extents list = n.find<Extents>(attribute).value_or(Extents());
    return i < list.size() ? list[i] : 0;
  };

  Values sequences;
  for (Value* input : part(inputs, states, inputs.size())) {
    const std::size_t i = sequences.size();
    Value* sequence = n.move_axis(input, absolute_axis(entry("scan_input_axes", i), input->rank()), 0);
    sequences.push_back(entry("scan_input_directions", i) != 0 ? n.reverse(sequence, 0) : sequence);
  }
  const auto step = [&](Builder&, Subgraph* subgraph, const Values& arguments) {
    return n.run("body", arguments, subgraph).tensors();
  };
  Values results = scan_over(n, part(inputs, 0, states), sequences, step);

  n.ignore({"scan_output_axes", "scan_output_directions"});
  for (std::size_t i = 0; states + i < results.size(); ++i) {
    Value*& stack = results[states + i];
    if (entry("scan_output_directions", i) != 0) stack = n.reverse(stack, 0);
    stack = n.move_axis(stack, 0, absolute_axis(entry("scan_output_axes", i), stack->rank()));
  }
  return results;
}

}  // namespace

Results choose(Call& n, Value* condition, const Arm& arm) {
  if (const auto is_then = settled(n, condition)) return arm(*is_then, nullptr);

  const int first_inner_symbol = next_symbol(n);
  Values arguments;
  const auto build = [&](bool is_then) {
    Subgraph inner(arguments);
    inner.graph->outputs = arm(is_then, &inner).tensors();
    return inner.graph;
  };
  op::If choice{{}, build(true), build(false)};
  choice.results = types_of(choice.then_branch->outputs);
  require(!choice.results.empty() && choice.results.size() == choice.else_branch->outputs.size(),
          "the branches give {} and {} outputs", choice.results.size(), choice.else_branch->outputs.size());
  for (std::size_t i = 0; i < choice.results.size(); ++i)
    generalize(n, choice.results[i], choice.else_branch->outputs[i]->type, first_inner_symbol, choice.defines);
  return outputs_of(n.node(choice, joined({as_flag(n, condition)}, arguments)));
}

Values loop_over(Call& n, Value* limit, Value* starts, const Values& initial, const LoopStep& step) {
  const auto body = [&](Builder& b, Subgraph* subgraph, Value* iteration, const Results& carried) -> Results {
    return step(b, subgraph, iteration, carried.tensors());
  };
  return Repetition{n, limit, as_flag(n, starts), initial, body}.build().tensors();
}

Values scan_over(Call& n, const Values& states, const Values& sequences, const ScanStep& step) {
  const auto body = [&](Builder& b, Subgraph* subgraph, Value* iteration, Values arguments) {
    for (Value* sequence : sequences)
      arguments.push_back(b.gather(subgraph ? subgraph->capture(sequence) : sequence, iteration, 0));
    return joined({always(b)}, step(b, subgraph, arguments));
  };
  return loop_over(n, n.scalar(DType::i64, sequences[0]->dim(0)), always(n), states, body);
}

void add_control(Table& table) {
  table["If"] = branch;
  table["Loop"] = loop;
  table["Scan"] = scan;
}

}  // namespace legato::onnx
