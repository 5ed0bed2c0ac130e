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

std::vector<Type> infer(const Op& op, Types inputs) {
  std::vector<Type> types = std::visit([&](const auto& actual) { return as_list(actual.infer(inputs)); }, op);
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
