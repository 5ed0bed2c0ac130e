#include "import/openvino/xml.hpp"

namespace legato::openvino {
namespace {

struct NameLowerer : pugi::xml_tree_walker {
  bool for_each(Element& element) override {
    element.set_name(onnx::lower_case(element.name()).c_str());
    for (pugi::xml_attribute attribute : element.attributes())
      attribute.set_name(onnx::lower_case(attribute.name()).c_str());
    return true;
  }
};

}  // namespace

pugi::xml_document parse_xml(std::span<const std::byte> bytes) {
  pugi::xml_document document;
  const pugi::xml_parse_result result = document.load_buffer(bytes.data(), bytes.size());
  if (result.status != pugi::status_ok) {
    // The offset counts in UTF-8, whatever the file holds.
    require(result.encoding == pugi::encoding_utf8, "malformed XML: {}", result.description());
    const auto before = bytes.first(std::min(static_cast<std::size_t>(result.offset), bytes.size()));
    fail("malformed XML in line {}: {}", std::ranges::count(before, std::byte{'\n'}) + 1, result.description());
  }
  NameLowerer lowerer;
  document.traverse(lowerer);
  return document;
}

std::vector<std::string> name_list(Element element, const char* attribute) {
  std::vector<std::string> names(1);
  for (const char c : std::string_view(element.attribute(attribute).value())) {
    if (c != ',') names.back() += c;
    else if (names.back().ends_with('\\')) names.back().back() = c;
    else names.emplace_back();
  }
  for (std::string& name : names) name = std::string(trimmed(name));
  std::erase(names, "");
  return names;
}

}  // namespace legato::openvino
