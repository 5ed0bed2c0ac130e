// OpenVINO's layers are nodes in two domains, and are translated as ONNX's are, mostly by way of those.
#pragma once

#include "import/onnx/call.hpp"

namespace legato::openvino {

using onnx::Attributes;
using onnx::Call;
using onnx::optional_input;
using onnx::Results;
using onnx::Table;

/// The layers of IR 10 and later, each of which has its operator set's number, and those of IR 7 and earlier.
constexpr std::string_view kDomain = "openvino.", kLegacyDomain = "legacy.";

/// A type without either of those domains.
std::string_view own_name(std::string_view type);
/// The table's name for a type in any letter case, if it has one.
std::optional<std::string_view> find_type(std::string_view domain, std::string_view type);

void add_layers(Table& table);

// One for each file.
void add_pointwise(Table& table);
void add_shapes(Table& table);
void add_blocks(Table& table);
void add_slicing(Table& table);
void add_indexing(Table& table);
void add_windows(Table& table);
void add_reductions(Table& table);
void add_products(Table& table);
void add_fourier(Table& table);
void add_resize(Table& table);
void add_selection(Table& table);
void add_priors(Table& table);
void add_detection(Table& table);
void add_regions(Table& table);
void add_decoding(Table& table);
void add_state(Table& table);
void add_bodies(Table& table);
void add_cells(Table& table);
void add_legacy_arithmetic(Table& table);
void add_legacy_shapes(Table& table);
void add_legacy_windows(Table& table);

}  // namespace legato::openvino
