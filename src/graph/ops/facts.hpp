// What an operator states about itself. Each is a small value with these members:
//
//   name                      for messages
//   infer(types)              the output type (or types); throws if the inputs do not fit
//   evaluate(tensors, shape)  the plain reference result, which may be of a wider element type
//   fields()                  its attributes, as compiled files hold them
//
// and, where they apply:
//
//   arity                     the number of its inputs, if that is not 1
//   dims(visit)               its symbolic attributes
//   reach(types, input, axis) which part of an input one position along an output axis needs
//   add_stream_axis(n)        adapts it to a new leading axis on its inputs and outputs
//   is_parameter(input)       inputs that all streams share, which get no such axis
//   moves(input)              inputs whose elements it only rearranges
//
// Inputs that broadcast against each other already have equal ranks.
#pragma once

#include <span>
#include <tuple>

#include "graph/type.hpp"

namespace legato {

using Types = std::span<const Type>;
using Tensors = std::span<const Tensor>;

/// The arity of an operator that checks the number of its inputs itself.
constexpr std::size_t kAnyArity = SIZE_MAX;

struct Reach {
  enum Kind : std::uint8_t {
    none,    ///< The same elements, wherever the position.
    point,   ///< The same position along `axis`.
    window,  ///< The operator's window along `axis`.
    all,
  };
  Kind kind = all;
  int axis = 0;

  /// For an input that may be broadcast along the axis.
  static Reach broadcasting(Types inputs, std::size_t input, int axis) {
    const Dim& length = inputs[input].shape[axis];
    if (length == 1) return {none};
    const auto is_settled = [&](const Type& other) { return other.shape[axis] == 1 || other.shape[axis] == length; };
    return length.is_constant() || std::ranges::all_of(inputs, is_settled) ? Reach{point, axis} : Reach{all};
  }
};

inline void require_same_dtype(const Type& a, const Type& b) {
  require(a.dtype == b.dtype, "the element types of {} and {} differ", a, b);
}

inline void require_float(const Type& x) { require(is_float(x.dtype), "{} is not of a floating-point type", x); }

}  // namespace legato
