#include "import/openvino/draft.hpp"

#include "import/openvino/layers.hpp"

namespace legato::openvino {
namespace {

constexpr int kMaxDepth = 32;

Element checked_depth(Element xml, int depth) {
  require(depth <= kMaxDepth, "bodies are nested more than {} deep", kMaxDepth);
  return xml;
}

onnx::NodeProto cast(const std::string& from, const std::string& to, DType dtype) {
  // The numbers are those of TensorProto.DataType.
  const Index code = dtype == DType::f32 ? 1 : dtype == DType::i32 ? 6 : dtype == DType::f16 ? 10 : 16;
  return {.type = "Cast", .inputs = {from}, .outputs = {to}, .attributes = {{"to", code}}};
}

Port widened(Port port) {
  if (is_half(port.dtype)) port.dtype = DType::f32;
  return port;
}

/// What OpenVINO makes of an output of IR 10.
DType as_32_bits(DType dtype) { return is_integer(dtype) && size_of(dtype) >= 4 ? DType::i32 : DType::f32; }

}  // namespace

std::optional<Precision> File::precision(std::string_view text) {
  const auto known = find_precision(text);
  if (!known && !is_open_precision(text)) unknown_precisions.emplace(trimmed(text));
  return known;
}

std::string File::claim(const std::string& name) {
  int& uses = uses_[name];
  if (++uses == 1) return name;
  while (is_claimed(fmt::format("{}_{}", name, uses))) ++uses;
  return uses_.emplace(fmt::format("{}_{}", name, uses), 1).first->first;
}

Draft::Draft(File& in, Element xml, int nesting)
    : Topology(checked_depth(xml, nesting), in.is_legacy()), file(in), depth(nesting) {}

std::string_view Draft::precision_of(const Layer& layer, Element port) const {
  for (const Element holder : {port, layer.xml, file.net})
    if (const char* text = holder.attribute("precision").value(); !is_open_precision(text)) return text;
  return "FP32";
}

Port Draft::declared(const Layer& layer, Element port) const {
  const Port stated{{}, file.precision(precision_of(layer, port)).value_or(Precision()).dtype, shape_of_port(port)};
  return file.is_legacy() ? widened(stated) : stated;
}

std::vector<std::string> Draft::names_of(Endpoint from) const {
  const Layer& layer = layers[from.layer];
  std::vector<std::string> names = name_list(layer.outputs[from.port], "names");
  const std::string own = layer.outputs.size() == 1 ? layer.name : fmt::format("{}.{}", layer.name, from.port);
  names.insert(file.version < 11 || contains(names, own) ? names.begin() : names.end(), own);
  return names;
}

void Draft::add_input(std::size_t layer, Port port) {
  require(layers[layer].outputs.size() == 1, "it has {} outputs, not one", layers[layer].outputs.size());
  port.name = file.claim(names_of({layer, 0}).front());
  if (depth > 0 || (file.version < 11 && port.dtype == DType::f16)) port = widened(port);
  graph_.inputs.push_back(port);
  tensors_[{layer, 0}] = prepared(port, layers[layer].name);
}

void Draft::add_loose_input(Endpoint to) {
  const Layer& layer = layers[to.layer];
  Port port = declared(layer, layer.inputs[to.port]);
  port.name = file.claim(layer.inputs.size() == 1 ? layer.name + ".input" : fmt::format("{}.{}", layer.name, to.port));
  graph_.inputs.push_back(port);
  loose_inputs_[to] = prepared(port, layer.name);
}

/// The tensor that layers read in place of an input.
std::string Draft::prepared(const Port& input, const std::string& layer) {
  std::string name = input.name;
  if (depth > 0) return name;
  Element steps;
  for (const Element candidate : file.net.children("pre-process")) {
    const std::string_view target = trimmed(candidate.attribute("reference-layer-name").value());
    if (target.empty() ? graph_.inputs.size() == 1 : target == layer) steps = candidate;
  }
  const bool has_mean = !steps.child("channel").empty();
  const bool holds_samples = file.is_legacy() && size_of(input.dtype) <= 2 && input.dtype != DType::boolean;
  if (is_half(input.dtype) || holds_samples || (has_mean && input.dtype != DType::f32))
    name = graph_.nodes.emplace_back(cast(input.name, file.claim(name + "/float32"), DType::f32)).outputs.front();
  if (!has_mean) return name;
  return within([] { return "<pre-process>"; }, [&] { return without_mean(name, input, steps); });
}

std::string Draft::without_mean(const std::string& tensor, const Port& input, Element steps) {
  if (!input.shape || input.shape->size() < 2) fail("the input has no axis of channels");
  const std::vector<Axis>& axes = *input.shape;
  const std::size_t channel_axis = axes.size() == 3 ? 0 : 1;
  const std::vector<Axis> image(axes.begin() + static_cast<Index>(channel_axis) + 1, axes.end());
  const bool has_images = !steps.child("channel").child("mean").attribute("size").empty();
  const Extents shape = has_images ? fixed_shape(image) : Extents(image.size(), 1);
  const Precision precision = file.precision(steps.attribute("mean-precision").value()).value_or(Precision());

  std::map<Index, std::optional<Tensor>> means;
  for (const Element channel : steps.children("channel")) {
    const Element mean = channel.child("mean");
    require(channel.child("scale").empty() || get_attribute<float>(channel.child("scale"), "value") == 1,
            "a <scale> is not supported");
    const Index id = find_attribute<Index>(channel, "id").value_or(std::ssize(means));
    const auto given = has_images ? file.weights.tensor(mean, precision, shape, true)
                                  : Tensor::scalar(mean.empty() ? 0 : get_attribute<float>(mean, "value"));
    means[id] = given ? std::optional(given->read()) : std::nullopt;
  }
  const Index channels = std::ssize(means);
  require(axes[channel_axis].size.value_or(channels) == channels && means.begin()->first == 0 &&
              means.rbegin()->first == channels - 1,
          "its {} channels are not those of {}", channels, to_string(input));

  const std::string name = file.claim(input.name + "/mean");
  std::vector<float> values;
  for (const auto& [id, mean] : means)
    if (mean) values.insert(values.end(), mean->as<float>().begin(), mean->as<float>().end());
  if (!file.weights.was_missed()) graph_.initializers[name] = Tensor::of(values, joined(Extents{channels}, shape));
  graph_.nodes.push_back({.type = "Sub", .inputs = {tensor, name}, .outputs = {file.claim(input.name + "/centered")}});
  return graph_.nodes.back().outputs.front();
}

void Draft::add_output(Endpoint from, const Layer* result) {
  Port port = declared(layers[from.layer], layers[from.layer].outputs[from.port]);
  if (depth > 0) {
    outputs_.push_back({from, widened(port)});
    return;
  }
  const DType computed = widened(port).dtype;
  if (file.version == 10) port.dtype = as_32_bits(port.dtype);
  const bool is_cast = port.dtype != computed;
  std::vector<std::string> names = names_of(from);
  if (result != nullptr) {
    const std::vector<std::string> own = name_list(result->xml, "output_names");
    for (const std::string& name : own) further_names_.emplace_back(name, from);
    if (!own.empty() && !contains(own, names.front())) names = own;
  }
  const auto is_taken = [&](const Output& other) { return other.port.name == names.front(); };
  const auto named = tensors_.find(from);
  if (!is_cast && named != tensors_.end() && named->second == names.front() && std::ranges::none_of(outputs_, is_taken))
    port.name = names.front();  // An input that is an output too.
  else port.name = file.claim(result != nullptr && file.is_claimed(names.front()) ? result->name : names.front());
  if (!is_cast) tensors_.try_emplace(from, port.name);
  else if (named == tensors_.end()) tensors_[from] = file.claim(fmt::format("{}/{}", port.name, computed));
  outputs_.push_back({from, port, is_cast});
}

std::vector<std::size_t> Draft::plan(std::vector<std::size_t> roots) {
  for (const Output& output : outputs_) roots.push_back(output.from.layer);
  std::vector<std::size_t> order = running_order(std::move(roots));
  for (const std::size_t layer : order) {  // States are known by their ids, so those come before tensors.
    const Element data = layers[layer].xml.child("data");
    const std::string_view id = trimmed(data.attribute(file.is_legacy() ? "id" : "variable_id").value());
    const std::string& kind = layers[layer].kind;
    const bool has_state = file.is_legacy() ? kind == "memory" : kind == "readvalue" || kind == "assign";
    if (has_state && !id.empty()) state(std::string(id));
  }
  for (const std::size_t layer : order) {
    for (std::size_t port = 0; port < layers[layer].outputs.size(); ++port) {
      const std::vector<std::string> names = names_of({layer, port});
      if (!tensors_.contains({layer, port})) tensors_[{layer, port}] = file.claim(names.front());
      for (const std::string& name : names) further_names_.emplace_back(name, Endpoint{layer, port});
    }
  }
  return order;
}

const std::string& Draft::tensor(Endpoint from) const {
  const auto found = tensors_.find(from);
  require(found != tensors_.end(), "output {} is missing", from.port);
  return found->second;
}

onnx::NodeProto& Draft::add_node(std::size_t layer, std::string_view domain, Element data) {
  const Layer& own = layers[layer];
  const auto known = find_type(domain, own.type);
  onnx::NodeProto node{.name = own.name, .type = known ? std::string(*known) : std::string(domain) + own.type};
  for (std::size_t port = 0; port < own.inputs.size(); ++port) {
    const auto loose = loose_inputs_.find({layer, port});
    node.inputs.push_back(loose != loose_inputs_.end() ? loose->second : tensor(own.source(port)));
  }
  for (std::size_t port = 0; port < own.outputs.size(); ++port) {
    node.outputs.push_back(tensor({layer, port}));
    node.declared.push_back(declared(own, own.outputs[port]));
  }
  for (const pugi::xml_attribute attribute : data.attributes())
    node.attributes[attribute.name()] = onnx::AttributeText{attribute.value()};
  return graph_.nodes.emplace_back(std::move(node));
}

void Draft::add_weight(const std::string& name, Element place, std::string_view precision,
                       const std::optional<Extents>& shape, bool keeps_half) {
  require(!is_open_precision(precision), "its element type is not stated");
  const auto known = file.precision(precision);
  if (!known) return;
  if (known->bits == 4 && file.version < 11)
    file.model.obstacles.emplace_back("4-bit weights before IR 11, whose order within a byte is not known");
  if (auto weight = file.weights.tensor(place, *known, shape, is_half(known->dtype) && !keeps_half))
    graph_.initializers[name] = std::move(*weight);
}

Draft::State& Draft::state(const std::string& id) {
  require(!id.empty(), "it does not say which state it stands for");
  const auto [position, is_new] = state_positions_.emplace(id, states_.size());
  if (is_new) states_.push_back({{file.claim(id)}});
  return states_[position->second];
}

void Draft::read_state(std::size_t layer, const std::string& id, Port port) {
  State& own = state(id);
  if (own.reader != nullptr) fail("layer '{}' reads the state '{}' too", own.reader->name, id);
  own.reader = &layers[layer];
  port.name = own.port.name;
  own.port = widened(port);
  onnx::NodeProto& node = add_node(layer, kDomain, {});
  node.type = "openvino.ReadValue";
  node.inputs.insert(node.inputs.begin(), port.name);
}

void Draft::assign_state(std::size_t layer, const std::string& id) {
  State& own = state(id);
  if (own.writer != nullptr) fail("layer '{}' writes the state '{}' too", own.writer->name, id);
  own.writer = &layers[layer];
  onnx::NodeProto& node = add_node(layer, kDomain, {});
  require(node.inputs.size() == 1, "it has {} inputs, not one", node.inputs.size());
  node.type = "openvino.Assign";
  if (node.outputs.empty()) {
    const Endpoint from = layers[layer].source(0);
    node.outputs.push_back(file.claim(node.name));
    node.declared.push_back(declared(layers[from.layer], layers[from.layer].outputs[from.port]));
  }
  own.next = node.outputs.front();
}

void Draft::finish_outputs() {
  for (auto& [from, port, is_cast] : outputs_) {
    const std::string& computed = tensor(from);
    if (depth > 0) port.name = computed;
    else if (is_cast) graph_.nodes.push_back(cast(computed, port.name, port.dtype));
    else if (computed != port.name)
      graph_.nodes.push_back({.type = "Identity", .inputs = {computed}, .outputs = {port.name}});
    graph_.outputs.push_back(port);
  }
}

void Draft::finish_states() {
  for (State& own : states_) {
    if (own.reader == nullptr)
      own.writer->blamed([&] { fail("it writes the state '{}', which no layer reads", own.port.name); });
    if (own.writer == nullptr) own.next = tensor({static_cast<std::size_t>(own.reader - layers.data()), 0});
    graph_.inputs.push_back(own.port);
    graph_.outputs.push_back({own.next, own.port.dtype, own.port.shape});
  }
  file.model.state_count = states_.size();
}

onnx::GraphProto Draft::finish() {
  finish_outputs();
  if (depth > 0) {
    if (!states_.empty()) file.model.obstacles.emplace_back("states inside a loop or a branch are not supported");
    return std::move(graph_);
  }
  finish_states();
  require(!graph_.outputs.empty(), "the model has no outputs and no states");
  std::set<std::string_view> own_names;
  for (const auto& [from, name] : tensors_) own_names.insert(name);
  for (const auto* ports : {&graph_.inputs, &graph_.outputs})
    for (const Port& port : *ports) own_names.insert(port.name);
  for (const auto& [name, from] : further_names_)
    if (!own_names.contains(name)) file.model.aliases.emplace(name, tensor(from));
  return std::move(graph_);
}

}  // namespace legato::openvino
