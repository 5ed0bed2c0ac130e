#pragma once

#include "import/openvino/layers.hpp"

namespace legato::openvino {

/// The shape that a legacy file gives a layer's output, unless the input now has another shape than it has there.
/// It counts for more than the attributes, which converters did not always keep up to date.
std::optional<Shape> stated_shape(Call& n);

}  // namespace legato::openvino
