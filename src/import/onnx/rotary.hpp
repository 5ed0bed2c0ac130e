#pragma once

#include "graph/builder.hpp"

namespace legato::onnx {

/// Rotary position embedding: turns pairs of each head's first features by an angle for each token.
struct Rotation {
  Value *cosines, *sines;  ///< [batch or 1, length, pairs]
  bool interleaved;        ///< Whether a pair is adjacent features, or lies half of them apart.

  /// Takes the rows of both tables that `positions` name.
  Rotation at(Builder& b, Value* positions) const;
  /// `heads` is [batch, heads, length, size].
  Value* apply(Builder& b, Value* heads) const;
};

/// [batch or 1, length] positions that count up from `first`, which is a scalar or one for each batch entry.
Value* positions_from(Builder& b, Value* first, const Dim& length);

}  // namespace legato::onnx
