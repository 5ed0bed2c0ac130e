#include "import/openvino/reader.hpp"

#include "graph/hash.hpp"
#include "import/onnx/call.hpp"
#include "import/openvino/draft.hpp"

namespace legato::openvino {
namespace {

void require_known_targets(const Draft& draft) {
  for (const Element steps : draft.file.net.children("pre-process")) {
    const std::string_view target = trimmed(steps.attribute("reference-layer-name").value());
    const auto is_target = [&](const Layer& layer) {
      return layer.name == target && (layer.kind == "input" || layer.kind == "parameter");
    };
    require(target.empty() || std::ranges::any_of(draft.layers, is_target),
            "<pre-process> is for layer '{}', which is no input", target);
  }
}

/// Nested entries get their parents' names in front.
void add_metadata(Element group, const std::string& prefix, std::map<std::string, std::string>& metadata) {
  constexpr std::size_t kLongestName = 1024;
  for (const Element entry : group.children()) {
    const std::string name = prefix + entry.attribute("name").as_string(entry.name());
    if (const auto value = entry.attribute("value")) metadata[name] = value.value();
    else if (name.size() < kLongestName) add_metadata(entry, name + "/", metadata);
  }
}

}  // namespace

bool is_xml(std::span<const std::byte> bytes) {
  // What may come first: byte-order marks, the zeros of UTF-16 and white space.
  constexpr std::string_view kLead("\xEF\xBB\xBF\xFE\xFF\0 \t\r\n", 10);
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const std::size_t first = text.find_first_not_of(kLead);
  return first != std::string_view::npos && text[first] == '<';
}

onnx::ModelProto read(std::span<const std::byte> xml, const ReadWeights& weights) {
  const pugi::xml_document document = parse_xml(xml);
  const Element net = document.document_element();
  require(std::string_view(net.name()) == "net", "this is no OpenVINO IR: its root is <{}>, not <net>", net.name());
  const auto version = get_attribute<Index>(net, "version");
  require((version >= 2 && version <= 7) || version == 10 || version == 11,
          "IR version {} is not supported (only 2 to 7, 10 and 11)", version);

  File file(net, version, weights);
  Draft draft(file, net, 0);
  require_known_targets(draft);
  file.model.graph = file.is_legacy() ? read_legacy(draft) : read_current(draft);

  onnx::ModelProto model = std::move(file.model);
  const std::set<std::string> distinct(model.obstacles.begin(), model.obstacles.end());
  model.obstacles.assign(distinct.begin(), distinct.end());
  if (!file.unknown_precisions.empty())
    model.obstacles.push_back("unsupported precisions: " + comma_list(file.unknown_precisions));
  if (file.weights.was_missed()) model.obstacles.emplace_back("its weights were not read");
  add_metadata(net.child("rt_info"), "", model.metadata);
  model.opset = onnx::kNewestOpset;
  model.fingerprint = file.weights.fingerprint(hash_bytes(xml));
  return model;
}

}  // namespace legato::openvino
