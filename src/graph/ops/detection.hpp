// Operators on the boxes that object detectors find.
#pragma once

#include "graph/ops/facts.hpp"

namespace legato::op {

/// Takes each list of candidates in turn, and drops those that overlap a box that it has kept. Gives
/// the numbers of up to `limit` kept boxes, followed by -1s: [..., lists, limit].
struct NonMaxSuppression {
  static constexpr std::string_view name = "non_max_suppression";
  static constexpr std::size_t arity = 3;
  enum Inputs : std::uint8_t {
    boxes,       ///< [..., N, 4]: two opposite corners.
    candidates,  ///< [..., lists, N]: numbers of boxes, best first. Negative ones are skipped.
    threshold,   ///< [...]: the largest ratio of intersection to union that is not an overlap.
  };
  Dim limit;

  Type infer(Types inputs) const;
  static Tensor evaluate(Tensors inputs, const Extents& shape);
  void dims(auto&& visit) { visit(limit); }
  auto fields() { return std::tie(limit); }
};

/// Divides each box of an image into bins, and pools each bin: [..., R, C, height, width].
struct RoiPool {
  static constexpr std::string_view name = "roi_pool";
  static constexpr std::size_t arity = 3;
  enum Inputs : std::uint8_t {
    images,  ///< [..., N, C, H, W]
    boxes,   ///< [..., R, 4]: left, top, width and height, in pixels.
    owners,  ///< [..., R]: the image that each box lies in.
  };
  enum Kind : std::uint8_t {
    mean_of_samples,  ///< Samples are bilinear.
    max_of_samples,   ///< Of their weighted corners, in fact, as ONNX defines it.
    max_of_pixels,
  };
  Kind kind = mean_of_samples;
  Index height = 1, width = 1;
  Index samples = 0;  ///< Along each axis of a bin; 0 for about one per pixel.

  Type infer(Types inputs) const;
  Tensor evaluate(Tensors inputs, const Extents& shape) const;
  auto fields() { return std::tie(kind, height, width, samples); }
};

}  // namespace legato::op
