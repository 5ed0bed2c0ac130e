#include "graph/type.hpp"

namespace legato {

Extents Type::extents() const {
  Extents extents;
  extents.reserve(shape.size());
  for (const Dim& dim : shape) extents.push_back(dim.value());
  return extents;
}

Type type_of(const TensorView& tensor) { return {tensor.dtype, {tensor.shape.begin(), tensor.shape.end()}}; }

std::string to_string(const Type& type) { return fmt::format("{}{}", type.dtype, type.shape); }

bool unify(Shape& shape, const Shape& other, int skipped) {
  if (shape.size() != other.size()) return false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis == skipped) continue;
    if (!may_equal(shape[axis], other[axis])) return false;
    // Constants win, then inputs' symbols over states', which is how an input comes to size a state.
    const auto age = [](const Dim& dim) {
      return std::pair(std::min(dim.first_symbol(), dim.last_symbol()), dim.last_symbol());
    };
    if (age(other[axis]) < age(shape[axis])) shape[axis] = other[axis];
  }
  return true;
}

Shape broadcast(const Shape& a, const Shape& b) {
  require(a.size() == b.size(), "shapes {} and {} differ in rank", a, b);
  Shape result;
  result.reserve(a.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    require(!a[i].is_constant() || !b[i].is_constant() || a[i] == b[i] || a[i] == 1 || b[i] == 1,
            "shapes {} and {} do not broadcast", a, b);
    result.push_back(broadcast(a[i], b[i]));
  }
  return result;
}

void require_axis(const Type& type, int axis) {
  require(axis >= 0 && axis < type.rank(), "axis {} does not exist in {}", axis, type);
}

Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (int i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

}  // namespace legato
