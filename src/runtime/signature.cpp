#include "runtime/signature.hpp"

namespace legato {
namespace {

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

Signature::Signature(Ports ports) : Ports(std::move(ports)) {
  for (const Port& port : inputs) input_symbols_.push_back(new_symbols(port, false));
  first_fresh_symbol_ = std::exchange(symbol_count_, symbol_count_ + static_cast<int>(states.size()));
  first_state_symbol_ = symbol_count_;
  for (const Port& port : states) state_symbols_.push_back(new_symbols(port, true));
  end_of_state_symbols_ = symbol_count_;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto axis = inputs[i].time_axis;
    if (!axis) continue;
    require(*axis >= 0 && *axis < std::ssize(axes_of(inputs[i])), "input '{}' has no axis {} for time", inputs[i].name,
            *axis);
    if (!time_) time_ = Dim::axis(symbol_count_++, "time");
    input_symbols_[i].shape[*axis] = *time_;
  }
}

Signature::PortSymbols Signature::new_symbols(const Port& port, bool is_state) {
  require(port.shape.has_value(), "the file does not give the rank of input '{}'; give its shape when compiling",
          port.name);
  require(axes_of(port).size() <= kMaxRank, "input '{}' has more than {} axes", port.name, kMaxRank);
  PortSymbols symbols;
  for (const Axis& axis : axes_of(port))
    symbols.shape.push_back(axis.size ? *axis.size : Dim::axis(symbol_count_++, axis.name));
  const Dim count = product(symbols.shape);
  if (!is_state && count.is_constant() && count.value() >= 0 && count.value() <= kMaxSmallInput) {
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
  require(!constants.contains(std::string(name)), "'{}' was made a constant when compiling, and is not an input", name);
  return find_port(inputs, name, "input");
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
