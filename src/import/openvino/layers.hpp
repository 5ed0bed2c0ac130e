// OpenVINO's layers are nodes in two domains, and are translated as ONNX's are, mostly by way of those.
#pragma once

#include "import/onnx/call.hpp"

namespace legato::openvino {

using onnx::Attributes;
using onnx::Call;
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
void add_state(Table& table);
void add_bodies(Table& table);
void add_cells(Table& table);

}  // namespace legato::openvino
