#include "compile/tracer.hpp"

#include "compile/formats.hpp"

namespace legato {

/// Axes with one name are taken as equal for as long as the calls bear that out. Exporters also give one name, such as
/// "N", to axes that have nothing to do with each other. It is one question for all, which keeps the graphs few.
void Tracer::equate_namesakes(std::vector<Shape>& shapes, Assumptions& assumptions) const {
  std::map<std::string, Dim> first_of;
  std::vector<std::pair<Dim*, Dim>> namesakes;
  std::vector<Dim> conditions;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    for (std::size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const std::string& name = axes_of(inputs[i])[axis].name;
      Dim& own = shapes[i][axis];
      const Dim& first = first_of.try_emplace(name, own).first->second;
      if (name.empty() || own.is_constant() || own == first) continue;
      if (own == time() || first == time()) {
        if (assumptions.holds(is_equal(own, first))) own = first;
        continue;
      }
      namesakes.emplace_back(&own, first);
      conditions.push_back(is_equal(own, first));
    }
  }
  // In pairs, so that hundreds of them are not nested as deep.
  for (std::size_t i = 0; i + 1 < conditions.size(); i += 2)
    conditions.push_back(min(conditions[i], conditions[i + 1]));
  if (conditions.empty() || !assumptions.holds(conditions.back())) return;
  for (const auto& [own, first] : namesakes) *own = first;
}

Trace Tracer::trace(const Assumptions::Answer& answer) const {
  Trace trace;
  Assumptions assumptions(answer, stream_symbol() + 1);
  if (unrolls_long_loops_) assumptions.longest_unrolled = kMaxOpenAxis;
  if (preloads_states) assumptions.initial_states = &trace.initial_states;
  if (time() && is_time_endless) assumptions.take_as_endless(*time());
  if (time() && model_.exported_length > 1) assumptions.take_as_baked(*time(), model_.exported_length);
  Values arguments(model_.inputs.size());
  Builder b(trace.graph);
  const auto formatted = [&](const std::string& name, Value* value, const auto& convert) {
    const auto format = model_.formats.find(name);
    if (format == model_.formats.end()) return value;
    b.name = fmt::format("the format of '{}'", name);
    return within([&] { return b.name; }, [&] { return convert(format->second); });
  };
  const auto define = [&](const std::string& name, Op op) {
    Value* value = trace.graph.add(std::move(op), {}, fmt::format("input '{}'", name)).output();
    const std::size_t position = find_port(model_.inputs, name, "input");
    arguments[position] = formatted(
        name, value, [&](const Format& format) { return to_model(b, value, model_.inputs[position].dtype, format); });
    return value;
  };
  for (const auto& [name, tensor] : model_.constants) define(name, op::Constant{tensor});
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < inputs.size(); ++i) shapes.push_back(symbols_of(i).shape);
  equate_namesakes(shapes, assumptions);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Port& port = inputs[i];
    const auto first = symbols_of(i).first_value;
    Value* value = define(port.name, op::Input{{port.dtype, shapes[i]}, false, i, first});
    if (!first || (port.dtype != DType::i64 && port.dtype != DType::i32 && port.dtype != DType::boolean)) continue;
    Shape& elements = value->sizes.emplace(product(value->shape()).value());
    for (int k = 0; k < std::ssize(elements); ++k) elements[k] = Dim::scalar(*first + k, port.name);
  }
  trace.name_guards = assumptions.guards().size();
  // A state's axes keep their own symbols: a cache and its new frames often share a name.
  for (int i = 0; i < std::ssize(states); ++i)
    define(states[i].name, op::Input{state_type(i), true, i, fresh_symbol(i)});

  const Values results = model_.source->build(trace.graph, arguments, assumptions);
  trace.guards = assumptions.guards();
  trace.endless_guards = assumptions.endless_guards();
  const auto result = [&](const std::string& name) { return results[find_port(model_.outputs, name, "output")]; };
  for (const Port& port : outputs) {
    Value* value = result(port.name);
    trace.graph.outputs.push_back(
        formatted(port.name, value, [&](const Format& format) { return from_model(b, value, format); }));
  }
  for (std::size_t i = 0; i < states.size(); ++i) {
    const StatePair& pair = *std::ranges::find(model_.pairs, states[i].name, &StatePair::input);
    Value* next = result(pair.output);
    require(next->dtype() == states[i].dtype && may_fit(states[i], next->shape()),
            "output '{}' is {}, but state '{}' is {}", pair.output, next->type, pair.input, to_string(states[i]));
    trace.graph.next_states.push_back(next);
  }
  return trace;
}

bool Tracer::explore(std::vector<bool> answers, int most_attempts, const std::function<bool(Attempt)>& visit) const {
  struct NeedsCall : std::exception {};
  const std::size_t given = answers.size();
  for (int count = 0; count < most_attempts; ++count) {
    Attempt attempt;
    try {
      attempt.trace = trace([&](const Dim& expression, bool is_condition) {
        if (!is_condition) throw NeedsCall();
        if (attempt.guards.size() == answers.size()) answers.push_back(true);
        attempt.guards.push_back({expression, answers[attempt.guards.size()] ? 1 : 0});
        return attempt.guards.back().value;
      });
    } catch (const NeedsCall&) {  // NOLINT(bugprone-empty-catch): the attempt says so
    } catch (const Error& error) {
      attempt.error = error;
    }
    if (!visit(std::move(attempt))) return false;
    while (answers.size() > given && !answers.back()) answers.pop_back();
    if (answers.size() == given) return true;
    answers.back() = false;
  }
  return false;
}

std::optional<Trace> Tracer::probe_otherwise(const Trace& trace, std::size_t guard) const {
  std::vector<bool> answers;
  for (std::size_t i = 0; i <= guard; ++i) answers.push_back((trace.guards[i].value != 0) != (i == guard));
  try {
    return probe_after(answers);
  } catch (const Error&) {
    return {};  // No call can go that way.
  }
}

std::optional<Trace> Tracer::probe_after(std::vector<bool> answers) const {
  constexpr int kMostAttempts = 32;
  Attempt last;
  std::optional<Error> first_error;
  explore(std::move(answers), kMostAttempts, [&](Attempt attempt) {
    last = std::move(attempt);
    if (!first_error) first_error = last.error;
    return last.error.has_value();
  });
  if (last.error) throw Error(first_error.value());
  return std::move(last.trace);
}

}  // namespace legato
