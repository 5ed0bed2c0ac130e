// Values that are whole numbers, less a zero point and times a scale.
#pragma once

#include "graph/builder.hpp"

namespace legato {

struct WholeWeights {
  Value* whole;  ///< Of i8 if they fit, and else of i16.
  Value* scale;  ///< A vector with one for each column or for all, or null for 1.
};

/// The integers behind a product's constant weights, if those were quantized by column or as a whole.
std::optional<WholeWeights> whole_weights(Builder& b, Value* weights, int column_axis);

/// The sum of each column, as a vector of i32.
Value* column_sums(Builder& b, Value* whole, int column_axis);

/// What an 8-bit cast rounds and saturates: round(steps) + zero.
struct Rounding {
  Value* steps;
  Value* zero;  ///< Null for 0.
};
std::optional<Rounding> rounding_behind(const Value* levels);

}  // namespace legato
