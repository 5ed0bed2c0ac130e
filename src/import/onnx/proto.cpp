#include "import/onnx/proto.hpp"

#include <charconv>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "graph/elements.hpp"
#include "graph/hash.hpp"
#include "import/file.hpp"

namespace legato::onnx {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr int kMaxNesting = 32;

// A field is matched by number and wire type together, so that no getter meets the wrong encoding.
constexpr std::uint32_t number(int field) { return protozero::tag_and_type(field, Wire::varint); }
constexpr std::uint32_t bytes(int field) { return protozero::tag_and_type(field, Wire::length_delimited); }
constexpr std::uint32_t real32(int field) { return protozero::tag_and_type(field, Wire::fixed32); }
constexpr std::uint32_t real64(int field) { return protozero::tag_and_type(field, Wire::fixed64); }

/// Appends a repeated field's next element, or all of them if it is packed.
void append_integers(pbf_reader& message, Extents& list) {
  if (message.wire_type() == Wire::varint) list.push_back(message.get_int64());
  else std::ranges::copy(message.get_packed_int64(), std::back_inserter(list));
}

template <class T>
void append_reals(pbf_reader& message, std::vector<T>& list) {
  if (message.wire_type() == Wire::fixed32) list.push_back(message.get_float());
  else if (message.wire_type() == Wire::fixed64) list.push_back(static_cast<T>(message.get_double()));
  else {
    const auto packed = message.get_view();
    const std::size_t count = packed.size() / sizeof(T);
    list.resize(list.size() + count);
    std::copy_n(packed.data(), count * sizeof(T), reinterpret_cast<char*>(list.data() + list.size() - count));
  }
}

/// Calls `read(message)` for each occurrence of one length-delimited field.
template <class Read>
void for_field(pbf_reader message, int field, Read&& read) {
  while (message.next(field, Wire::length_delimited)) read(message);
}

std::string text_field(pbf_reader message, int field) {
  std::string text;
  for_field(message, field, [&](pbf_reader& found) { text = found.get_string(); });
  return text;
}

Index integer_field(pbf_reader message, int field, Index absent) {
  return message.next(field, Wire::varint) ? message.get_int64() : absent;
}

bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& name, const std::string& overload) {
  return (is_default_domain(domain) ? "" : domain + ".") + name + (overload.empty() ? "" : ":" + overload);
}

/// The default domain's version among a message's imports: 0 if it is not among them, -1 if there are none.
Index default_opset(const pbf_reader& message, int field) {
  Index opset = -1;
  for_field(message, field, [&](pbf_reader& found) {
    const pbf_reader import = found.get_message();
    opset = std::max(opset, is_default_domain(text_field(import, 1)) ? integer_field(import, 2, 0) : 0);
  });
  return opset;
}

Port parse_port(const pbf_reader& value_info) {
  Port port{.name = text_field(value_info, 1)};
  const auto read_axis = [&](pbf_reader& shape) {
    const pbf_reader dimension = shape.get_message();
    const Index size = integer_field(dimension, 1, -1);
    port.shape->push_back({size < 0 ? std::nullopt : std::optional(size), text_field(dimension, 2)});
  };
  const auto read_type = [&](pbf_reader& field) {
    pbf_reader type = field.get_message();
    require(type.next(1, Wire::length_delimited), "only tensors can be inputs and outputs");
    const pbf_reader tensor = type.get_message();
    port.dtype = dtype_from_code(integer_field(tensor, 1, 0));
    for_field(tensor, 2, [&](pbf_reader& shape) {
      port.shape.emplace();
      for_field(shape.get_message(), 1, read_axis);
    });
  };
  within([&] { return fmt::format("'{}'", port.name); }, [&] { for_field(value_info, 2, read_type); });
  return port;
}

class Parser {
 public:
  std::uint64_t external_hash() const { return external_hash_; }
  const std::set<std::filesystem::path>& external_files() const { return external_files_; }
  Parser(const char* start, const File* file) : start_(start), file_(file) {}

  GraphProto graph(pbf_reader message, int depth) const {
    require(depth <= kMaxNesting, "graphs are nested more than {} deep", kMaxNesting);
    GraphProto graph;
    const auto port = [&] {
      // Only the outermost ports need types, and those of branches are often left out.
      return depth == 0 ? parse_port(message.get_message()) : Port{.name = text_field(message.get_message(), 1)};
    };
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(1): graph.nodes.push_back(node(message.get_message(), depth)); break;
        case bytes(5): {
          const pbf_reader initializer = message.get_message();
          graph.initializers[text_field(initializer, 8)] = tensor(initializer);
          break;
        }
        case bytes(11): graph.inputs.push_back(port()); break;
        case bytes(12): graph.outputs.push_back(port()); break;
        case bytes(15): fail("sparse initializers are not supported");
        default: message.skip();
      }
    }
    // Older files list their weights as inputs too.
    std::erase_if(graph.inputs, [&](const Port& input) { return graph.initializers.contains(input.name); });
    return graph;
  }

  FunctionProto function(pbf_reader message) const {
    FunctionProto function{.opset = default_opset(message, 9)};
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(4): function.body.inputs.push_back({.name = message.get_string()}); break;
        case bytes(5): function.body.outputs.push_back({.name = message.get_string()}); break;
        case bytes(7): function.body.nodes.push_back(node(message.get_message(), 0)); break;
        case bytes(11): add_attribute(message.get_message(), function.defaults, 0); break;
        default: message.skip();
      }
    }
    return function;
  }

 private:
  void add_attribute(const pbf_reader& message, Attributes& attributes, int depth) const {
    const std::string reference = text_field(message, 21);
    attributes[text_field(message, 1)] = reference.empty() ? attribute(message, depth) : AttributeReference{reference};
  }

  NodeProto node(pbf_reader message, int depth) const {
    NodeProto node{.type = qualified(text_field(message, 7), text_field(message, 4), text_field(message, 8))};
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(1): node.inputs.push_back(message.get_string()); break;
        case bytes(2): node.outputs.push_back(message.get_string()); break;
        case bytes(3): node.name = message.get_string(); break;
        case bytes(5): add_attribute(message.get_message(), node.attributes, depth); break;
        default: message.skip();
      }
    }

    return node;
  }

  Attribute attribute(pbf_reader message, int depth) const {
    const Index kind = integer_field(message, 20, 0);
    // Indexed by AttributeProto.AttributeType. A value that is zero or empty may be left out of the file.
    std::array<Attribute, 9> values{
        {{}, 0.0F, Index{0}, std::string(), {}, {}, std::vector<float>(), Extents(), std::vector<std::string>()}};
    while (message.next()) {
      switch (message.tag_and_type()) {
        case real32(2): values[1] = message.get_float(); break;
        case number(3): values[2] = message.get_int64(); break;
        case bytes(4): values[3] = message.get_string(); break;
        case bytes(5): values[4] = tensor(message.get_message()); break;
        case bytes(6): values[5] = std::make_shared<const GraphProto>(graph(message.get_message(), depth + 1)); break;
        case bytes(7):
        case real32(7): append_reals(message, std::get<std::vector<float>>(values[6])); break;
        case bytes(8):
        case number(8): append_integers(message, std::get<Extents>(values[7])); break;
        case bytes(9): std::get<std::vector<std::string>>(values[8]).push_back(message.get_string()); break;
        default: message.skip();
      }
    }
    return kind > 0 && kind < std::ssize(values) ? std::move(values.at(kind)) : Attribute();
  }

  op::Stored tensor(const pbf_reader& message) const {
    return within([&] { return fmt::format("tensor '{}'", text_field(message, 8)); },
                  [&] { return elements(message); });
  }

  op::Stored elements(pbf_reader message) const {
    const DType dtype = dtype_from_code(integer_field(message, 2, 0));
    const bool is_external = integer_field(message, 14, 0) == 1;
    Extents shape;
    Extents integers;
    std::vector<float> floats;
    std::vector<double> doubles;
    std::optional<protozero::data_view> raw;
    std::map<std::string, std::string> external;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(1):
        case number(1): append_integers(message, shape); break;
        case bytes(4):
        case real32(4): append_reals(message, floats); break;
        case bytes(5):
        case number(5):
        case bytes(7):
        case number(7):
        case bytes(11):
        case number(11): append_integers(message, integers); break;
        case bytes(9): raw = message.get_view(); break;
        case bytes(10):
        case real64(10): append_reals(message, doubles); break;
        case bytes(13): {
          const pbf_reader entry = message.get_message();
          external[text_field(entry, 1)] = text_field(entry, 2);
          break;
        }
        default: message.skip();
      }
    }
    require(shape.size() <= kMaxRank, "it has more than {} axes", kMaxRank);
    const TensorView layout(dtype, shape, raw ? raw->data() : nullptr);
    if (is_external) return read_external(external, layout);
    if (raw) {
      require(raw->size() == layout.bytes(), "{} takes {} bytes, not {}", layout, layout.bytes(), raw->size());
      return file_ ? file_->constant_at(raw->data() - start_, layout) : Tensor(layout);
    }
    if (dtype == DType::f32) return Tensor::of(floats, shape);
    if (dtype == DType::f64) return Tensor::of(doubles, shape);
    // The 16-bit floats are stored as their bit patterns.
    const Tensor bits = Tensor::of(integers, shape).cast(is_float(dtype) ? DType::u16 : dtype);
    return Tensor(TensorView(dtype, shape, bits.data()));
  }

  op::Stored read_external(std::map<std::string, std::string>& entries, const TensorView& layout) const {
    const auto size = static_cast<Index>(layout.bytes());
    const std::filesystem::path location = entries["location"];
    if (!file_) fail("its data is in the file '{}', so the model must be loaded by its path", location.string());
    require(location.is_relative() && !contains(location, ".."), "its data file '{}' is outside the model's folder",
            location.string());
    const auto integer = [&](const char* key, Index value) {
      const std::string& text = entries[key];
      const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
      require(text.empty() || (problem == std::errc() && *end == 0), "its {} '{}' is not a number", key, text);
      return value;
    };
    require(integer("length", size) == size, "it takes {} bytes, not {}", size, entries["length"]);
    return within([&] { return location.string(); },
                  [&] {
                    const std::filesystem::path path = file_->path().parent_path() / location;
                    if (!external_ || external_->path() != path) {
                      require_beside(file_->path(), path);
                      external_bytes_ = (external_ = File::open(path))->map();
                      external_files_.insert(path);
                    }
                    const Index offset = integer("offset", 0);
                    require(offset >= 0 && size <= external_bytes_.size() - offset, "the file ends after {} bytes",
                            external_bytes_.size());
                    const std::span<const std::byte> data(external_bytes_.data() + offset, size);
                    external_hash_ += hash_bytes(data);
                    return external_->constant_at(offset, {layout.dtype, layout.shape, data.data()});
                  });
  }

  const char* start_;
  const File* file_;
  mutable std::shared_ptr<const File> external_;  // The last one that was needed.
  mutable Tensor external_bytes_;
  mutable std::set<std::filesystem::path> external_files_;
  mutable std::uint64_t external_hash_ = 0;  // A sum, so that the order of reading does not matter.
};

}  // namespace

DType dtype_from_code(Index code) {
  using enum DType;
  static const std::map<Index, DType> kTypes{{1, f32},  {2, u8},   {3, i8},      {4, u16},  {5, i16},
                                             {6, i32},  {7, i64},  {9, boolean}, {10, f16}, {11, f64},
                                             {12, u32}, {13, u64}, {16, bf16}};
  const auto found = kTypes.find(code);
  require(found != kTypes.end(), "element type {}{} is not supported", code, code == 8 ? " (string)" : "");
  return found->second;
}

ModelProto parse(std::span<const std::byte> bytes, const File* file) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  require(!text.empty(), "not an ONNX model: it is empty");
  require(!text.starts_with("version https://git-lfs"), "not an ONNX model but a Git LFS pointer; run 'git lfs pull'");
  try {
    const pbf_reader message(text.data(), text.size());
    const Parser parser(text.data(), file);
    ModelProto model{.opset = default_opset(message, 8)};
    require(model.opset >= 0, "not an ONNX model, or a truncated one: it names no operator set");
    for_field(message, 7, [&](pbf_reader& field) { model.graph = parser.graph(field.get_message(), 0); });
    require(!model.graph.outputs.empty(), "not an ONNX model, or a truncated one: it has no graph with outputs");
    for_field(message, 25, [&](pbf_reader& field) {
      const pbf_reader function = field.get_message();
      model.functions[qualified(text_field(function, 10), text_field(function, 1), text_field(function, 13))] =
          parser.function(function);
    });
    for_field(message, 14, [&](pbf_reader& field) {
      const pbf_reader entry = field.get_message();
      model.metadata[text_field(entry, 1)] = text_field(entry, 2);
    });
    model.fingerprint = hash_bytes(bytes, parser.external_hash());
    model.external_files.assign(parser.external_files().begin(), parser.external_files().end());
    return model;
  } catch (const protozero::end_of_buffer_exception&) {
    fail("not an ONNX model, or a truncated one: it ends in the middle of a field");
  } catch (const protozero::exception&) {
    fail("not an ONNX model, or a damaged one: it is not valid Protocol Buffers data");
  }
}

}  // namespace legato::onnx
