#pragma once

#include <filesystem>
#include <optional>

#include "graph/ops/sources.hpp"

namespace legato {

/// It stays the same file if it is renamed, replaced or deleted.
class File : public std::enable_shared_from_this<File> {
 public:
  static std::shared_ptr<const File> open(const std::filesystem::path& path) {
    return std::make_shared<const File>(path);
  }
  explicit File(std::filesystem::path path);
  ~File();
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// The bytes from `offset` on: `length` of them, or all that are left.
  Tensor read(Index offset = 0, std::optional<Index> length = {}) const;
  /// A constant whose elements were just read from `offset`. Large ones of a large file stay there, so that a program
  /// holds its weights only once. Those are checked each time that they are read.
  op::Stored constant_at(Index offset, const TensorView& elements) const;

 private:
  std::filesystem::path path_;
  Index size_ = 0;
  int descriptor_ = -1;
};

}  // namespace legato
