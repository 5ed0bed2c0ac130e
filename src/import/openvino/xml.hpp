// XML in which the letter case of names, and the spaces around values, do not count.
#pragma once

#include <optional>
#include <pugixml.hpp>

#include "graph/error.hpp"
#include "import/onnx/attribute_text.hpp"

namespace legato::openvino {

using Element = pugi::xml_node;
using onnx::trimmed;

/// The names of all its elements and attributes come out in lower case.
pugi::xml_document parse_xml(std::span<const std::byte> bytes);

/// Throws if it is there, but is no `T`. Strings come out in lower case.
template <class T>
std::optional<T> find_attribute(Element element, const char* name) {
  const pugi::xml_attribute attribute = element.attribute(name);
  if (attribute.empty()) return {};
  T value{};
  onnx::parse_attribute(name, attribute.value(), value);
  return value;
}

template <class T>
T get_attribute(Element element, const char* name) {
  const auto value = find_attribute<T>(element, name);
  if (!value) fail("<{}> has no attribute '{}'", element.name(), name);
  return *value;
}

/// The names in an attribute such as "a,b", in which "\," is a comma.
std::vector<std::string> name_list(Element element, const char* attribute);

}  // namespace legato::openvino
