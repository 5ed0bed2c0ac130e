#include "import/openvino/layers.hpp"

#include "import/openvino/legacy_shapes.hpp"

namespace legato::openvino {

std::string_view own_name(std::string_view type) {
  for (const std::string_view domain : {kDomain, kLegacyDomain})
    if (type.starts_with(domain)) return type.substr(domain.size());
  return type;
}

std::optional<std::string_view> find_type(std::string_view domain, std::string_view type) {
  static const auto by_lower_case = [] {
    std::map<std::string, std::string_view> all;
    for (const auto& [name, translation] : onnx::translations()) all[onnx::lower_case(name)] = name;
    return all;
  }();
  const auto found = by_lower_case.find(std::string(domain) + onnx::lower_case(type));
  return found == by_lower_case.end() ? std::nullopt : std::optional(found->second);
}

void add_layers(Table& table) {
  openvino::add_pointwise(table);
  openvino::add_shapes(table);
  add_blocks(table);
  add_slicing(table);
  openvino::add_indexing(table);
  openvino::add_windows(table);
  openvino::add_reductions(table);
  openvino::add_products(table);
  add_fourier(table);
  openvino::add_resize(table);
  openvino::add_selection(table);
  add_priors(table);
  add_detection(table);
  add_regions(table);
  add_decoding(table);
  add_state(table);
  add_bodies(table);
  add_cells(table);
  add_legacy_arithmetic(table);
  add_legacy_shapes(table);
  add_legacy_windows(table);
  for (auto& [type, translate] : table)
    if (type.starts_with(kLegacyDomain)) translate = bound_to_ports(std::move(translate));
}

}  // namespace legato::openvino
