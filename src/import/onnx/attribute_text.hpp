// Attributes that are given as text. Lists have commas, spaces and letter case do not count, and "true" and "false" are
// 1 and 0.
#pragma once

#include <legato/tensor.hpp>

namespace legato::onnx {

/// Each throws, naming the attribute, unless all of the text is such a value.
void parse_attribute(std::string_view name, std::string_view text, Index& value);
void parse_attribute(std::string_view name, std::string_view text, float& value);
void parse_attribute(std::string_view name, std::string_view text, std::string& value);
void parse_attribute(std::string_view name, std::string_view text, Extents& values);
void parse_attribute(std::string_view name, std::string_view text, std::vector<float>& values);
void parse_attribute(std::string_view name, std::string_view text, std::vector<std::string>& values);

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);

}  // namespace legato::onnx
