// Small codes as the digits of larger integers, the least significant first.
#pragma once

#include "graph/builder.hpp"

namespace legato::onnx {

/// Each element's first `count` digits, along a new last axis.
Value* digits_of(Builder& b, Value* x, Index radix, Index count);
/// The 64-bit numbers whose digits lie along the last axis.
Value* from_digits(Builder& b, Value* digits, Index radix);

/// Makes rows of `count` from the last axis.
Value* split_last_axis(Builder& b, Value* x, const Dim& count);
Value* join_last_axes(Builder& b, Value* x);

}  // namespace legato::onnx
