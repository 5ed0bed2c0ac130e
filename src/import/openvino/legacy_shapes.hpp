#pragma once

#include "import/openvino/layers.hpp"

namespace legato::openvino {

/// The shape that a legacy file gives a layer's output, unless an input now has another shape than it has there.
/// It counts for more than the attributes, which converters did not always keep up to date.
std::optional<Shape> stated_shape(Call& n);

/// Makes a translation give that shape. Another count of elements is an error, as it means that the layer was misread.
onnx::Translation bound_to_ports(onnx::Translation translate);

}  // namespace legato::openvino
