#pragma once

#include "devices/cpu/binder.hpp"

namespace legato::cpu {

/// A step of the product kernel, while it is being worked out.
struct Binder::Product {
  ProductParams::Mode mode = ProductParams::dot;
  Prepared prepared;
  /// Along each axis of the result but the last: the strides in A, in B and in the bias.
  std::vector<std::array<Index, 3>> strides;
  std::vector<ProductParams::Tap> taps;
  Index depth_stride = 1;
  Index packed_rows = 0;
  std::optional<View> plain_b;  ///< Its rows are its last axis but one, unless it has been packed during the run.
  std::optional<View> addend;   ///< With the extents of the result.
};

inline Epilogue epilogue_of(const Prepared& prepared, const std::optional<View>& addend, const Encoder& encoder) {
  return {address_of(prepared.bias), addend ? encoder.address(*addend) : Address(), address_of(prepared.slope),
          prepared.low, prepared.high};
}

}  // namespace legato::cpu
