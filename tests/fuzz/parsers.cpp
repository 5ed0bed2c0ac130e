// libFuzzer's target for each parser that Legato has written itself. LEGATO_FUZZ names one. What a parser accepts is
// also compiled and run, since most checks come only then.
#include <algorithm>
#include <cstring>
#include <legato/legato.hpp>

#include "cli/npy.hpp"
#include "graph/hash.hpp"

// The sanitizer's own would end the process when memory runs out, which is an error that Legato reports.
void* operator new(std::size_t size) {
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(std::size_t size, const std::nothrow_t& /*unused*/) noexcept { return std::malloc(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace legato {
namespace {

using Bytes = std::span<const std::byte>;

/// A valid model may ask for any amount of work.
constexpr Index kMostElements = 1 << 14;
constexpr std::chrono::milliseconds kMostTime(100);

void step(const Program& program, Stream stream) {
  std::vector<Tensor> tensors;
  for (const Port& input : program.inputs()) {
    Extents shape;
    for (const Axis& axis : input.shape.value()) shape.push_back(axis.size.value_or(shape.empty() ? 1 : 8));
    if (TensorView(input.dtype, shape, nullptr).size() > kMostElements) return;
    Tensor ones(DType::u8, shape);
    std::ranges::fill(ones.as<std::uint8_t>(), 1);
    tensors.push_back(ones.cast(input.dtype));
  }
  const std::vector<TensorView> inputs(tensors.begin(), tensors.end());
  for (int i = 0; i < 2; ++i) stream.run(inputs);
  for (const std::string& state : stream.states()) stream.state(state);
  stream.finish();
}

/// An IR's weights follow its text, after a zero.
void model(Bytes bytes, bool is_ir) {
  const Bytes text = is_ir ? Bytes(bytes.begin(), std::ranges::find(bytes, std::byte{})) : bytes;
  const Program program = compile(load(text, bytes.subspan(std::min(text.size() + 1, bytes.size()))), {.threads = 1});
  step(program, program.stream());
}

/// With the right checksum at `place`, of all that follows it, or nothing would get past that.
std::vector<std::byte> sealed(std::vector<std::byte> bytes, std::size_t place) {
  if (const std::size_t end = place + sizeof(std::uint64_t); end <= bytes.size()) {
    const std::uint64_t checksum = hash_bytes(std::span(bytes).subspan(end));
    std::memcpy(&bytes[place], &checksum, sizeof checksum);
  }
  return bytes;
}

void compiled_file(Bytes given) {
  constexpr std::size_t kChecksum = 24;
  constexpr std::size_t kSize = 32;
  std::vector bytes(given.begin(), given.end());
  if (const std::uint64_t size = bytes.size(); size >= kSize + sizeof size)
    std::memcpy(&bytes[kSize], &size, sizeof size);
  const Program program = load_program(sealed(std::move(bytes), kChecksum), {.threads = 1});
  step(program, program.stream());
}

void snapshot(Bytes given) {
  constexpr std::size_t kChecksum = 16;
  static const std::array programs{load_program(LEGATO_STORED "/stream_1.legato", {.threads = 1}),
                                   load_program(LEGATO_STORED "/fixed_1.legato", {.threads = 1})};
  const Program& program = programs.at(given.size() > 1 ? std::to_integer<int>(given[0]) % 2 : 0);
  step(program, program.stream(sealed({given.begin() + (given.empty() ? 0 : 1), given.end()}, kChecksum)));
}

void npy(Bytes bytes) {
  const std::string again =
      cli::encode_npy(cli::decode_npy({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, ""));
  if (cli::encode_npy(cli::decode_npy(again, "")) != again) std::abort();
}

const std::function<void(Bytes)>& chosen_parser() {
  static const std::map<std::string, std::function<void(Bytes)>> parsers{
      {"onnx", [](Bytes bytes) { model(bytes, false); }},
      {"ir", [](Bytes bytes) { model(bytes, true); }},
      {"compiled", compiled_file},
      {"snapshot", snapshot},
      {"npy", npy}};
  const char* name = secure_getenv("LEGATO_FUZZ");
  return parsers.at(name ? name : "");
}

}  // namespace
}  // namespace legato

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const legato::Cancellation limit([end = std::chrono::steady_clock::now() + legato::kMostTime] {
    if (std::chrono::steady_clock::now() > end) throw legato::Error("it takes too long");
  });
  const auto& parse = legato::chosen_parser();
  // NOLINTBEGIN(bugprone-empty-catch): these are the right answers to bad input, and any other exception is a finding
  try {
    parse(std::as_bytes(std::span(data, size)));
  } catch (const legato::Error&) {
  } catch (const std::bad_alloc&) {
  }
  // NOLINTEND(bugprone-empty-catch)
  return 0;
}
