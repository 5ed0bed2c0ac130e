#include "runtime/snapshot.hpp"

#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "graph/elements.hpp"
#include "graph/hash.hpp"

namespace legato::detail {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t kVersion = 1;
constexpr Index kMaxPosition = Index{1} << 48;

struct Header {
  std::array<char, 12> magic{'L', 'e', 'g', 'a', 't', 'o', 'S', 't', 'r', 'e', 'a', 'm'};
  std::uint32_t version = kVersion;
  std::uint64_t checksum = 0;  ///< Of all that follows it.
  std::uint64_t fingerprint = 0;
  Index position = 0;
};
constexpr std::size_t kUnchecked = offsetof(Header, fingerprint);

// After the header comes a Protocol Buffers message that repeats one field, with these inside.
enum Field : std::uint8_t { state_field = 1, type_field = 1, shape_field, elements_field };

protozero::data_view next_field(protozero::pbf_reader& message, Field field) {
  require(
      message.next() && message.tag_and_type() == tag_and_type(int{field}, protozero::pbf_wire_type::length_delimited),
      "it lacks a field");
  return message.get_view();
}

std::optional<Tensor> read_state(const StreamState& stream, std::size_t state, protozero::pbf_reader message) {
  if (!message) return {};
  const TensorView unset = stream.describe(state);
  require(next_field(message, type_field).to_string() == name_of(unset.dtype), "state {} is not of {}", state,
          unset.dtype);
  const protozero::data_view extents = next_field(message, shape_field);
  require(extents.size() == unset.shape.size_bytes(), "state {} does not have the rank of {}", state, unset);
  Extents shape(unset.shape.size());
  std::copy_n(extents.data(), extents.size(), reinterpret_cast<char*>(shape.data()));

  const protozero::data_view elements = next_field(message, elements_field);
  const TensorView given(unset.dtype, shape, elements.data());
  const Engine& engine = stream.engine();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    require(shape[axis] == unset.shape[axis] || engine.grows(state, axis) || engine.follows_inputs(state, axis),
            "it holds {} where this program keeps {}", given, unset);
  }
  require(element_count(shape) * size_of(unset.dtype) == elements.size(), "{} does not take {} bytes", given,
          elements.size());
  return Tensor(given);
}

void restore_states(StreamState& stream, Index position, std::span<const std::byte> bytes) {
  protozero::pbf_reader message(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::vector<std::optional<Tensor>> states;
  for (std::size_t i = 0; i < stream.engine().state_count(); ++i)
    states.push_back(read_state(stream, i, protozero::pbf_reader(next_field(message, state_field))));
  require(!message, "it has more than the program's {} states", states.size());
  require(position >= 0 && position <= kMaxPosition, "its position is {}", position);
  stream.restore(position, states);
}

}  // namespace

std::vector<std::byte> take_snapshot(const StreamState& stream) {
  std::string text(sizeof(Header), '\0');
  for (std::size_t i = 0; i < stream.engine().state_count(); ++i) {
    std::string state;
    if (!stream.is_unset(i)) {
      const Tensor tensor = stream.read(i);
      require(tensor.bytes() < std::size_t{1} << 31, "a snapshot cannot hold {}, which is 2 GiB or more",
              tensor.view());
      protozero::pbf_writer fields(state);
      fields.add_string(type_field, std::string(name_of(tensor.dtype())));
      fields.add_bytes(shape_field, reinterpret_cast<const char*>(tensor.shape().data()),
                       std::span(tensor.shape()).size_bytes());
      fields.add_bytes(elements_field, reinterpret_cast<const char*>(tensor.data()), tensor.bytes());
    }
    protozero::pbf_writer(text).add_message(state_field, state);
  }
  Header header{.fingerprint = stream.engine().signature().fingerprint, .position = stream.position()};
  const auto bytes = std::as_bytes(std::span(text));
  std::memcpy(text.data(), &header, sizeof header);
  header.checksum = hash_bytes(bytes.subspan(kUnchecked));
  std::memcpy(text.data(), &header, sizeof header);
  return {bytes.begin(), bytes.end()};
}

void restore_snapshot(StreamState& stream, std::span<const std::byte> snapshot) {
  Header header;
  require(
      snapshot.size() >= sizeof header && std::memcmp(snapshot.data(), header.magic.data(), header.magic.size()) == 0,
      "these {} bytes are not a stream's snapshot", snapshot.size());
  std::memcpy(&header, snapshot.data(), sizeof header);
  require(header.version == kVersion, "the snapshot is of format version {}, and this Legato reads version {}",
          header.version, kVersion);
  require(header.checksum == hash_bytes(snapshot.subspan(kUnchecked)), "the snapshot is damaged or cut short");
  require(header.fingerprint == stream.engine().signature().fingerprint,
          "the snapshot is of another program: the model's file, the constants, the states, their scales or the time "
          "axes differ");
  try {
    within([] { return "the snapshot does not fit the program"; },
           [&] { restore_states(stream, header.position, snapshot.subspan(sizeof header)); });
  } catch (const protozero::exception&) {
    fail("the snapshot is damaged");
  }
}

}  // namespace legato::detail
