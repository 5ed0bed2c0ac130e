#pragma once

#include "graph/builder.hpp"

namespace legato::onnx {

/// For a result of several steps, which the 16-bit floats would round at each.
inline Value* widened(Builder& b, Value* x) {
  return is_float(x->dtype()) && size_of(x->dtype()) == 2 ? b.cast(x, DType::f32) : x;
}

}  // namespace legato::onnx
