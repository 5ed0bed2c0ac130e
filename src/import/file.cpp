#include "import/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "graph/hash.hpp"

namespace legato {

File::File(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code problem;
  size_ = static_cast<Index>(std::filesystem::file_size(path_, problem));
  require(!problem, "cannot read the file: {}", problem.message());
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail("cannot read the file: {}", std::generic_category().message(errno));
}

File::~File() { close(descriptor_); }

Tensor File::read(Index offset, std::optional<Index> length) const {
  require(offset >= 0 && offset <= size_ && length.value_or(0) <= size_ - offset, "the file ends after {} bytes",
          size_);
  Tensor bytes(DType::u8, {length.value_or(size_ - offset)});
  for (Index done = 0; done < bytes.size();) {
    const ssize_t count = pread(descriptor_, bytes.data() + done, bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) fail("cannot read the file: {}", std::generic_category().message(errno));
    require(count != 0, "the file has changed since it was loaded");
    done += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

op::Stored File::constant_at(Index offset, const TensorView& elements) const {
  constexpr Index kLargeFile = 8 << 20;
  constexpr Index kLargeConstant = 16 << 10;
  const auto size = static_cast<Index>(elements.bytes());
  if (size_ < kLargeFile || size < kLargeConstant) return Tensor(elements);
  const Type type{elements.dtype, {elements.shape.begin(), elements.shape.end()}};
  const std::uint64_t hash = hash_bytes({static_cast<const std::byte*>(elements.data), elements.bytes()});
  return {type, [=, file = shared_from_this()] {
            return within([&] { return file->path().string(); },
                          [&] {
                            const auto bytes = std::make_shared<Tensor>(file->read(offset, size));
                            require(hash_bytes({bytes->data(), bytes->bytes()}) == hash,
                                    "the file has changed since it was loaded");
                            return Tensor(type.dtype, type.extents(), {bytes, bytes->data()});
                          });
          }};
}

}  // namespace legato
