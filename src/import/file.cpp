#include "import/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "file/container.hpp"
#include "graph/allocation.hpp"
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

Tensor File::map() const {
  return size_ == 0 ? Tensor(DType::u8, {0}) : Tensor(DType::u8, {size_}, file::map(descriptor_, size_));
}

void File::read(Index offset, Tensor& elements) const {
  for (Index done = 0, size = static_cast<Index>(elements.bytes()); done < size;) {
    const ssize_t count = pread(descriptor_, elements.data() + done, size - done, offset + done);
    if (count < 0 && errno != EINTR) fail("cannot read the file: {}", std::generic_category().message(errno));
    require(count != 0, "the file has changed since it was loaded");
    done += std::max<ssize_t>(count, 0);
  }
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
                            Tensor own = uninitialised(type.dtype, type.extents());
                            file->read(offset, own);
                            require(hash_bytes({own.data(), own.bytes()}) == hash,
                                    "the file has changed since it was loaded");
                            return own;
                          });
          }};
}

void require_beside(const std::filesystem::path& model, const std::filesystem::path& data) {
  const auto resolved = [](const std::filesystem::path& path) {
    std::error_code problem;
    std::filesystem::path real = std::filesystem::canonical(path, problem);
    require(!problem, "cannot read the file: {}", problem.message());
    return real;
  };
  const auto holds = [real = resolved(data)](const std::filesystem::path& folder) {
    return std::ranges::mismatch(folder, real).in1 == folder.end();
  };
  require(holds(resolved(absolute(model).parent_path())) || holds(resolved(model).parent_path()),
          "it is a link to outside the model's folder");
}

}  // namespace legato
