#include "file/container.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <legato/legato.hpp>

#include "file/replace.hpp"
#include "graph/error.hpp"
#include "graph/hash.hpp"

namespace legato::file {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint64_t kVersion = 1;

struct Header {
  std::array<char, 16> magic{"Legato program\n"};
  std::uint64_t version = kVersion;
  std::uint64_t checksum = 0;  ///< Of all that follows it.
  Index size = 0;
  Index index = 0;  ///< Where that starts. It runs to the end.
  std::array<Index, 2> unused{};
};
static_assert(sizeof(Header) == kLine);
constexpr std::size_t kUnchecked = offsetof(Header, size);

using Bytes = std::span<const std::byte>;

void require_success(bool has_succeeded, std::string_view verb) {
  if (!has_succeeded) fail("cannot {} the file: {}", verb, std::generic_category().message(errno));
}

struct Descriptor {
  int number;

  explicit Descriptor(int opened) : number(opened) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number); }
};

/// Opening a pipe would wait for its writer.
Descriptor open_to_read(const std::filesystem::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

/// The whole file, from a header that it fills in.
std::vector<Bytes> pieces_of(Header& header, const Heap& heap, const Section& index) {
  static constexpr std::array<std::byte, kLine> kZeros{};
  header.index = heap.end();
  header.size = header.index + std::ssize(index.bytes);
  const Bytes start = std::as_bytes(std::span(&header, 1));
  std::vector<Bytes> pieces{start.first(kUnchecked), start.subspan(kUnchecked)};
  for (const auto& [offset, tensor] : heap.placed()) {
    pieces.emplace_back(tensor.data(), tensor.bytes());
    pieces.emplace_back(kZeros.data(), -tensor.bytes() % kLine);
  }
  pieces.push_back(std::as_bytes(std::span(index.bytes)));
  header.checksum = hash_pieces(std::span(pieces).subspan(1));
  return pieces;
}

/// In long, aligned writes, for which the system keeps the file in huge pages where it can.
bool write_all(int file, std::span<const Bytes> pieces) {
  constexpr std::size_t kRun = 8 << 20;
  std::vector<std::byte> run;
  const auto flush = [&] {
    for (Bytes left = run; !left.empty();) {
      const ssize_t count = ::write(file, left.data(), left.size());
      if (count < 0 && errno != EINTR) return false;
      left = left.subspan(std::max<ssize_t>(count, 0));
    }
    run.clear();
    return true;
  };
  for (Bytes piece : pieces) {
    while (!piece.empty()) {
      const Bytes part = piece.first(std::min(piece.size(), kRun - run.size()));
      run.insert(run.end(), part.begin(), part.end());
      piece = piece.subspan(part.size());
      if (run.size() == kRun && !flush()) return false;
    }
  }
  return flush();
}

}  // namespace

Index Heap::place(const Tensor& tensor) {
  const Bytes bytes(tensor.data(), tensor.bytes());
  if (bytes.empty()) return kLine;
  const std::size_t sample = std::min<std::size_t>(bytes.size(), 4096);
  const std::uint64_t key = hash_bytes(bytes.first(sample), hash_bytes(bytes.last(sample), bytes.size()));
  for (auto [entry, end] = by_ends_.equal_range(key); entry != end; ++entry) {
    const auto& [offset, other] = placed_[entry->second];
    if (other.bytes() == bytes.size() &&
        (other.data() == bytes.data() || std::memcmp(other.data(), bytes.data(), bytes.size()) == 0))
      return offset;
  }
  by_ends_.emplace(key, placed_.size());
  placed_.emplace_back(end_, tensor);
  return std::exchange(end_, end_ + (std::ssize(bytes) + kLine - 1) / kLine * kLine);
}

bool starts_as_program(Bytes bytes) {
  constexpr Header kOwn;
  return bytes.size() >= kOwn.magic.size() && std::memcmp(bytes.data(), kOwn.magic.data(), kOwn.magic.size()) == 0;
}

std::shared_ptr<std::byte> map(int descriptor, Index size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  require_success(start != MAP_FAILED, "map");
  return {static_cast<std::byte*>(start), [size](void* own) { munmap(own, size); }};
}

std::shared_ptr<Image> map(const std::filesystem::path& path) {
  const Descriptor file = open_to_read(path);
  struct stat status{};
  require_success(file.number >= 0 && fstat(file.number, &status) == 0, "read");
  require(S_ISREG(status.st_mode), "cannot read the file: it is {}",
          S_ISDIR(status.st_mode) ? "a directory" : "no regular file");
  require(status.st_size > 0, "it is empty, and not a compiled program");
  return std::make_shared<Image>(Image{map(file.number, status.st_size), status.st_size, path.string()});
}

Section checked_index(const std::shared_ptr<const Image>& image) {
  const Bytes bytes(image->bytes.get(), image->size);
  require(starts_as_program(bytes), "it is not a compiled program, or its start is damaged");
  Header header;
  require(bytes.size() >= sizeof header, "it is cut short, to {} bytes", bytes.size());
  std::memcpy(&header, bytes.data(), sizeof header);
  require(header.version == kVersion, "it is {}of format version {}, and Legato {} reads version {}",
          header.version > kVersion ? "from a newer release, " : "damaged: it is ", header.version, version(),
          kVersion);
  require(image->size >= header.size, "it is cut short or damaged: it has {} of its {} bytes", image->size,
          header.size);
  require(image->size == header.size, "it is damaged: it has {} bytes, and should have {}", image->size, header.size);
  require(header.checksum == hash_bytes(bytes.subspan(kUnchecked)), "it is damaged: its checksum is wrong");
  require(header.index >= kLine && header.index <= header.size, "it is damaged: its index starts at {}", header.index);
  return {.bytes = std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()).substr(header.index),
          .image = image};
}

std::vector<std::byte> to_bytes(const Heap& heap, const Section& index) {
  Header header;
  const std::vector<Bytes> pieces = pieces_of(header, heap, index);
  std::vector<std::byte> bytes;
  bytes.reserve(header.size);
  for (const Bytes piece : pieces) bytes.insert(bytes.end(), piece.begin(), piece.end());
  return bytes;
}

void write(const std::filesystem::path& path, const Heap& heap, const Section& index) {
  Header header;
  replace(path, [&](const std::filesystem::path& draft) {
    const Descriptor file(open(draft.c_str(), O_WRONLY | O_CLOEXEC));
    return write_all(file.number, pieces_of(header, heap, index));
  });
}

}  // namespace legato::file

bool legato::is_compiled_file(const std::filesystem::path& path) {
  if (path.extension() == ".legato") return true;
  std::array<std::byte, file::kLine> start{};
  return pread(file::open_to_read(path).number, start.data(), start.size(), 0) > 0 && file::starts_as_program(start);
}
