#include "graph/op.hpp"

#include "graph/elements.hpp"

namespace legato {
namespace {

template <class T>
std::vector<T> as_list(T one) {
  std::vector<T> list;
  list.push_back(std::move(one));
  return list;
}
template <class T>
std::vector<T> as_list(std::vector<T> several) {
  return several;
}

template <class Visit>
void for_each_dim(Op& op, const Visit& visit) {
  std::visit(
      [&](auto& actual) {
        if constexpr (requires { actual.dims(visit); }) actual.dims(visit);
      },
      op);
}

}  // namespace

std::string_view name_of(const Op& op) {
  return std::visit([](const auto& actual) { return actual.name; }, op);
}

std::string describe(const Op& op) {
  constexpr std::array kUnary{"neg",   "abs",  "sign",    "floor", "ceil", "round", "sqrt",     "exp",  "expm1", "log",
                              "log1p", "tanh", "sigmoid", "erf",   "erfc", "gelu",  "softplus", "sin",  "cos",   "tan",
                              "asin",  "acos", "atan",    "sinh",  "cosh", "asinh", "acosh",    "atanh"};
  constexpr std::array kBinary{"add",     "sub",        "mul",         "div",   "remainder", "pow",
                               "min",     "max",        "leaky",       "elu",   "bit_and",   "bit_or",
                               "bit_xor", "shift_left", "shift_right", "equal", "less",      "less_equal"};
  if (const auto* unary = op_as<op::Unary>(op)) return kUnary.at(unary->kind);
  if (const auto* binary = op_as<op::Binary>(op)) return kBinary.at(binary->kind);
  const auto* input = op_as<op::Input>(op);
  return std::string(input && input->is_state ? "state" : name_of(op));
}

std::vector<Type> infer(const Op& op, Types inputs) {
  std::vector<Type> types = std::visit(
      [&](const auto& actual) {
        std::size_t arity = 1;
        if constexpr (requires { actual.arity; }) arity = actual.arity;
        require(arity == inputs.size() || arity == kAnyArity, "{} takes {} inputs, not {}", actual.name, arity,
                inputs.size());
        return as_list(actual.infer(inputs));
      },
      op);
  for (const Type& type : types) {
    if (type.is_static()) element_count(type.extents());
  }
  return types;
}

std::vector<Tensor> evaluate(const Op& op, Tensors inputs) {
  std::vector<Type> input_types;
  for (const Tensor& input : inputs) input_types.push_back(type_of(input));
  const std::vector<Type> types = infer(op, input_types);
  const Extents shape = types.front().extents();
  auto results = std::visit([&](const auto& actual) { return as_list(actual.evaluate(inputs, shape)); }, op);
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = results[i].cast(types[i].dtype);
  return results;
}

Reach reach(const Op& op, Types inputs, std::size_t input, int axis) {
  return std::visit(
      [&](const auto& actual) {
        if constexpr (requires { actual.reach(inputs, input, axis); }) return actual.reach(inputs, input, axis);
        else return Reach{};
      },
      op);
}

bool is_parameter(const Op& op, std::size_t input) {
  return std::visit(
      [&](const auto& actual) {
        if constexpr (requires { actual.is_parameter(input); }) return actual.is_parameter(input);
        else return false;
      },
      op);
}

bool moves(const Op& op, std::size_t input) {
  return std::visit(
      [&](const auto& actual) {
        if constexpr (requires { actual.moves(input); }) return actual.moves(input);
        else return false;
      },
      op);
}

std::vector<std::shared_ptr<Graph>*> bodies_of(Op& op) {
  if (auto* choice = op_as<op::If>(op)) return {&choice->then_branch, &choice->else_branch};
  if (auto* loop = op_as<op::Loop>(op)) return {&loop->body};
  if (auto* stretch = op_as<op::Stretch>(op)) return {&stretch->body};
  return {};
}

bool has_symbols(Op op) {
  bool found = false;
  for_each_dim(op, [&](const Dim& dim) { found = found || !dim.is_constant(); });
  return found;
}

Op with_dims(Op op, const std::function<Index(const Dim&)>& value_of) {
  for_each_dim(op, [&](Dim& dim) { dim = value_of(dim); });
  return op;
}

Op with_stream_axis(Op op, const Dim& streams) {
  std::visit(
      [&](auto& actual) {
        if constexpr (requires { actual.add_stream_axis(streams); }) actual.add_stream_axis(streams);
      },
      op);
  return op;
}

}  // namespace legato
