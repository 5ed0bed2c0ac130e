#include "runtime/signature.hpp"

#include <set>

#include "graph/builder.hpp"
#include "graph/elements.hpp"
#include "graph/hash.hpp"
#include "runtime/formats.hpp"

namespace legato {
namespace {

std::span<const Axis> axes_of(const Port& port) {
  return port.shape ? std::span(*port.shape) : std::span<const Axis>();
}

Port with_shape(Port port, const Extents& shape) {
  if (!port.shape) port.shape.emplace(shape.size());
  const auto is_allowed = [](const Axis& axis, Index size) {
    return size == -1 || (size >= 0 && axis.size.value_or(size) == size);
  };
  require(std::ranges::equal(*port.shape, shape, is_allowed), "the shape {} does not fit input '{}', which is {}",
          shape, port.name, to_string(port));
  for (std::size_t i = 0; i < shape.size(); ++i)
    if (shape[i] >= 0) (*port.shape)[i].size = shape[i];
  return port;
}

/// Returns the length that the axis had.
std::optional<Index> open_time_axis(Port& port, int axis) {
  const auto rank = static_cast<int>(axes_of(port).size());
  require(axis >= -rank && axis < rank, "input '{}' is {}, which has no axis {} for time", port.name, to_string(port),
          axis);
  port.time_axis = absolute_axis(axis, rank);
  return std::exchange(port.shape.value()[*port.time_axis].size, std::nullopt);
}

/// The value in the input's own type, and a scalar in its own rank.
Tensor as_constant(const Port& port, const Tensor& given) {
  Tensor value = given.cast(port.dtype);
  const Tensor back = value.cast(given.dtype());
  const bool is_exact = is_float(port.dtype) || std::equal(back.data(), back.data() + back.bytes(), given.data());
  if (given.shape().empty()) value = value.reshaped(Extents(axes_of(port).size(), 1));
  require(is_exact && fits(port, value.shape()), "the constant {} does not fit input '{}', which is {}", given.view(),
          port.name, to_string(port));
  return Tensor(value.view());
}

/// Axes with one name are taken as equal for as long as the calls bear that out. Exporters also
/// give one name, such as "N", to axes that have nothing to do with each other.
class NamedAxes {
 public:
  explicit NamedAxes(Assumptions& assumptions) : assumptions_(assumptions) {}

  Shape resolve(const Port& port, Shape shape) {
    for (std::size_t i = 0; i < shape.size(); ++i) {
      const std::string& name = axes_of(port)[i].name;
      if (name.empty()) continue;
      const Dim& first = first_.try_emplace(name, shape[i]).first->second;
      if (!shape[i].is_constant() && shape[i] != first && assumptions_.holds(is_equal(shape[i], first)))
        shape[i] = first;
    }
    return shape;
  }

 private:
  Assumptions& assumptions_;
  std::map<std::string, Dim> first_;
};

void set_axes(const Shape& dims, std::span<const Index> shape, Symbols& symbols) {
  for (std::size_t i = 0; i < dims.size(); ++i) {
    if (dims[i].is_constant()) continue;
    require(shape[i] >= 0 && shape[i] <= kMaxOpenAxis, "an open axis holds 0 to {} elements, not {}", kMaxOpenAxis,
            shape[i]);
    symbols.set(dims[i].last_symbol(), shape[i]);
  }
}

}  // namespace

std::string to_string(const Port& port) {
  std::vector<std::string> axes;
  for (const Axis& axis : axes_of(port)) {
    if (axis.size) axes.push_back(std::to_string(*axis.size));
    else axes.push_back(axis.name.empty() ? "?" : axis.name);
  }
  if (!port.shape) axes.emplace_back("...");
  return fmt::format("{}[{}]", port.dtype, fmt::join(axes, ", "));
}

std::string list_names(std::span<const Port> ports) {
  std::string text;
  for (const Port& port : ports) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", port.name);
  return text.empty() ? "none" : text;
}

std::size_t find_port(std::span<const Port> ports, std::string_view name, std::string_view kind) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found == ports.end()) fail("there is no {0} '{1}'; the {0}s are {2}", kind, name, list_names(ports));
  return found - ports.begin();
}

bool fits(const Port& port, std::span<const Index> shape) {
  const auto matches = [](const Axis& axis, Index size) { return size >= 0 && axis.size.value_or(size) == size; };
  return !port.shape || std::ranges::equal(*port.shape, shape, matches);
}

bool may_fit(const Port& port, const Shape& shape) {
  const auto agrees = [](const Axis& axis, const Dim& dim) { return !axis.size || may_equal(*axis.size, dim); };
  return !port.shape || std::ranges::equal(*port.shape, shape, agrees);
}

Signature::Signature(std::shared_ptr<const detail::Source> source, const Options& options)
    : source_(std::move(source)),
      model_inputs_(joined(source_->inputs, source_->states)),
      model_outputs_(joined(source_->outputs, source_->next_states)),
      pairs_(options.state),
      formats_(options.formats) {
  for (std::size_t i = 0; i < source_->states.size(); ++i)
    pairs_.push_back({source_->states[i].name, source_->next_states[i].name});
  require_valid_names(options);
  for (Port port : model_inputs_) {
    port = held(port);
    const auto time_axis = options.time_axis.find(port.name);
    const bool has_time = time_axis != options.time_axis.end() && (port.shape || options.shapes.contains(port.name));
    if (has_time && port.shape)
      exported_length_ = std::max(exported_length_, open_time_axis(port, time_axis->second).value_or(0));
    if (const auto shape = options.shapes.find(port.name); shape != options.shapes.end())
      port = with_shape(port, shape->second);
    if (has_time) open_time_axis(port, time_axis->second);  // A chunk's shape does not bind the others.
    if (const auto constant = options.constants.find(port.name); constant != options.constants.end()) {
      constants_[port.name] = as_constant(port, constant->second);
      continue;
    }
    require(port.shape.has_value(), "the file does not give the rank of input '{}'; give its shape when compiling",
            port.name);
    require(axes_of(port).size() <= kMaxRank, "input '{}' has more than {} axes", port.name, kMaxRank);
    (std::ranges::count(pairs_, port.name, &StatePair::input) > 0 ? states : inputs).push_back(std::move(port));
  }
  for (const Port& port : source_->outputs)
    if (std::ranges::count(options.state, port.name, &StatePair::output) == 0) outputs.push_back(held(port));

  for (const Port& port : inputs) input_symbols_.push_back(new_symbols(port, false));
  first_fresh_symbol_ = std::exchange(symbol_count_, symbol_count_ + static_cast<int>(states.size()));
  first_state_symbol_ = symbol_count_;
  for (const Port& port : states) state_symbols_.push_back(new_symbols(port, true));
  end_of_state_symbols_ = symbol_count_;
  if (!options.time_axis.empty()) time_ = Dim::axis(symbol_count_++, "time");
  for (std::size_t i = 0; time_ && i < inputs.size(); ++i)
    if (const auto axis = inputs[i].time_axis) input_symbols_[i].shape[*axis] = *time_;
}

Port Signature::held(const Port& port) const {
  const auto format = formats_.find(port.name);
  return format == formats_.end() ? port
                                  : within([&] { return fmt::format("the format of '{}'", port.name); },
                                           [&] { return as_held(port, format->second); });
}

void Signature::require_valid_names(const Options& options) const {
  std::set<std::string_view> names;
  for (const Port& port : model_inputs_)
    require(names.insert(port.name).second, "two inputs are called '{}'", port.name);
  for (const auto& [name, shape] : options.shapes) find_port(model_inputs_, name, "input");
  for (const auto& [name, value] : options.constants) find_port(model_inputs_, name, "input");
  for (const auto& [name, format] : formats_) {
    find_port(joined(source_->inputs, source_->outputs), name, "port");
    require(std::ranges::none_of(
                pairs_, [&, &own = name](const StatePair& pair) { return pair.input == own || pair.output == own; }),
            "'{}' is part of a state, so it cannot have a format", name);
  }
  for (const auto& [name, axis] : options.time_axis) {
    find_port(model_inputs_, name, "input");
    require(!options.constants.contains(name) && std::ranges::count(pairs_, name, &StatePair::input) == 0,
            "'{}' has a time axis, so it cannot be a constant or a state", name);
  }
  for (const StatePair& pair : pairs_) {
    find_port(model_inputs_, pair.input, "input");
    find_port(model_outputs_, pair.output, "output");
    require(!options.constants.contains(pair.input), "'{}' cannot be both a constant and a state", pair.input);
    require(std::ranges::count(pairs_, pair.input, &StatePair::input) == 1, "state '{}' is given twice", pair.input);
  }
}

std::uint64_t Signature::fingerprint() const {
  std::uint64_t hash = source_->fingerprint;
  const auto add = [&](const std::string& text) { hash = hash_bytes(std::as_bytes(std::span(text)), hash); };
  for (const auto& [name, tensor] : constants_) {
    add(name);
    hash = hash_bytes({tensor.data(), tensor.bytes()}, hash);
  }
  for (const Port& state : states)
    add(state.name + '=' + std::ranges::find(pairs_, state.name, &StatePair::input)->output);
  for (const Port& input : inputs)
    if (input.time_axis) add(fmt::format("{}:{}", input.name, *input.time_axis));
  if (!time_) return hash;
  // These decide which histories a stream keeps, and what is in them.
  for (const Port& output : source_->outputs) add(output.name);
  for (const auto& [name, format] : formats_) {
    add(fmt::format("{}:{}:{}:{}", name, format.dtype ? fmt::to_string(*format.dtype) : "", format.layout,
                    format.model_layout));
    for (const auto* numbers : {&format.mean, &format.scale})
      hash = hash_bytes(std::as_bytes(std::span(*numbers)), hash);
  }
  return hash;
}

Signature::PortSymbols Signature::new_symbols(const Port& port, bool is_state) {
  PortSymbols symbols;
  for (const Axis& axis : axes_of(port))
    symbols.shape.push_back(axis.size ? *axis.size : Dim::axis(symbol_count_++, axis.name));
  const Dim count = product(symbols.shape);
  if (!is_state && count.is_constant() && count.value() <= kMaxSmallInput) {
    symbols.first_value = symbol_count_;
    symbol_count_ += static_cast<int>(count.value());
  }
  return symbols;
}

std::size_t Signature::find_input(std::string_view name) const {
  if (const auto found = std::ranges::find(inputs, name, &Port::name); found != inputs.end())
    return found - inputs.begin();
  require(std::ranges::count(states, name, &Port::name) == 0,
          "'{}' is a state, which the stream keeps, and not an input", name);
  require(!constants_.contains(std::string(name)), "'{}' was made a constant when compiling, and is not an input",
          name);
  return find_port(inputs, name, "input");
}

Trace Signature::trace(const Assumptions::Answer& answer) const {
  Trace trace;
  Assumptions assumptions(answer, stream_symbol() + 1);
  if (preloads_states) assumptions.initial_states = &trace.initial_states;
  if (time_ && is_time_endless) assumptions.take_as_endless(*time_);
  if (time_ && exported_length_ > 1) assumptions.take_as_baked(*time_, exported_length_);
  Values arguments(model_inputs_.size());
  Builder b(trace.graph);
  const auto formatted = [&](const std::string& name, Value* value, const auto& convert) {
    const auto format = formats_.find(name);
    if (format == formats_.end()) return value;
    b.name = fmt::format("the format of '{}'", name);
    return within([&] { return b.name; }, [&] { return convert(format->second); });
  };
  const auto define = [&](const std::string& name, Op op) {
    Value* value = trace.graph.add(std::move(op), {}, fmt::format("input '{}'", name)).output();
    const std::size_t position = find_port(model_inputs_, name, "input");
    arguments[position] = formatted(
        name, value, [&](const Format& format) { return to_model(b, value, model_inputs_[position].dtype, format); });
    return value;
  };
  for (const auto& [name, tensor] : constants_) define(name, op::Constant{tensor});
  NamedAxes axes(assumptions);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Port& port = inputs[i];
    const auto first = input_symbols_[i].first_value;
    Value* value =
        define(port.name, op::Input{{port.dtype, axes.resolve(port, input_symbols_[i].shape)}, false, i, first});
    if (!first || (port.dtype != DType::i64 && port.dtype != DType::i32 && port.dtype != DType::boolean)) continue;
    Shape& elements = value->sizes.emplace(product(value->shape()).value());
    for (int k = 0; k < std::ssize(elements); ++k) elements[k] = Dim::scalar(*first + k, port.name);
  }
  trace.name_guards = assumptions.guards().size();
  // A state's axes keep their own symbols: a cache and its new frames often share a name.
  for (int i = 0; i < std::ssize(states); ++i)
    define(states[i].name, op::Input{state_type(i), true, i, fresh_symbol(i)});

  const Values results = source_->build(trace.graph, arguments, assumptions);
  trace.guards = assumptions.guards();
  trace.endless_guards = assumptions.endless_guards();
  const auto result = [&](const std::string& name) { return results[find_port(model_outputs_, name, "output")]; };
  for (const Port& port : outputs) {
    Value* value = result(port.name);
    trace.graph.outputs.push_back(
        formatted(port.name, value, [&](const Format& format) { return from_model(b, value, format); }));
  }
  for (std::size_t i = 0; i < states.size(); ++i) {
    const StatePair& pair = *std::ranges::find(pairs_, states[i].name, &StatePair::input);
    Value* next = result(pair.output);
    require(next->dtype() == states[i].dtype && may_fit(states[i], next->shape()),
            "output '{}' is {}, but state '{}' is {}", pair.output, next->type, pair.input, to_string(states[i]));
    trace.graph.next_states.push_back(next);
  }
  return trace;
}

std::optional<Dim> Signature::namesake(std::size_t state, int axis) const {
  const std::string& name = axes_of(states[state])[axis].name;
  for (std::size_t i = 0; !name.empty() && i < inputs.size(); ++i) {
    const auto axes = axes_of(inputs[i]);
    if (const auto found = std::ranges::find(axes, name, &Axis::name); found != axes.end())
      return input_symbols_[i].shape[found - axes.begin()];
  }
  return {};
}

std::optional<Trace> Signature::probe_otherwise(const Trace& trace, std::size_t guard) const {
  std::vector<bool> answers;
  for (std::size_t i = 0; i <= guard; ++i) answers.push_back((trace.guards[i].value != 0) != (i == guard));
  try {
    return probe_after(answers);
  } catch (const Error&) {
    return {};  // No call can go that way.
  }
}

std::optional<Trace> Signature::probe_after(std::vector<bool> answers) const {
  const std::size_t given = answers.size();
  struct NeedsCall : std::exception {};
  constexpr int kMaxAttempts = 32;
  std::exception_ptr first_error;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    std::size_t asked = 0;
    try {
      return trace([&](const Dim&, bool is_condition) {
        if (!is_condition) throw NeedsCall();
        if (asked == answers.size()) answers.push_back(true);
        return answers[asked++] ? 1 : 0;
      });
    } catch (const NeedsCall&) {
      return {};
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
    while (answers.size() > given && !answers.back()) answers.pop_back();
    if (answers.size() == given) break;
    answers.back() = false;
  }
  std::rethrow_exception(first_error);
}

Symbols Signature::read_inputs(std::span<const TensorView> tensors) const {
  Symbols symbols;
  std::optional<std::size_t> first_timed;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorView& tensor = tensors[i];
    if (tensor.dtype != inputs[i].dtype || !fits(inputs[i], tensor.shape))
      fail("input '{}' must be {}, not {}", inputs[i].name, to_string(inputs[i]), tensor);
    if (const auto axis = inputs[i].time_axis) {
      if (!first_timed) first_timed = i;
      require(tensor.shape[*axis] == frames_in(tensors), "input '{}' has {} frames, but '{}' has {}", inputs[i].name,
              tensor.shape[*axis], inputs[*first_timed].name, frames_in(tensors));
    }
    set_axes(input_symbols_[i].shape, tensor.shape, symbols);
    if (auto symbol = input_symbols_[i].first_value; symbol && tensor.data)
      for (const Index value : symbol_values(tensor)) symbols.set((*symbol)++, value);
  }
  return symbols;
}

Index Signature::frames_in(std::span<const TensorView> tensors) const {
  for (std::size_t i = 0; i < inputs.size(); ++i)
    if (const auto axis = inputs[i].time_axis)
      return *axis < std::ssize(tensors[i].shape) ? std::clamp<Index>(tensors[i].shape[*axis], 0, kMaxOpenAxis) : 0;
  return 0;
}

bool Signature::depends_on_values(std::size_t input, const Symbols& symbols) const {
  const auto& [shape, first] = input_symbols_[input];
  for (int k = 0; first && k < product(shape).value(); ++k)
    if (symbols.was_read(*first + k)) return true;
  return false;
}

void Signature::read_states(Types types, Symbols& symbols) const {
  for (std::size_t i = 0; i < states.size(); ++i) set_axes(state_symbols_[i].shape, types[i].extents(), symbols);
}

}  // namespace legato
