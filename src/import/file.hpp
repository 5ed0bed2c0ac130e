#pragma once

#include <filesystem>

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
  /// Its bytes where they lie. They are for loading only, since the file may be written to later.
  Tensor map() const;
  /// A constant whose elements are mapped from `offset`. Large ones of a large file stay there, so that a program
  /// holds its weights only once. Those are checked each time that they are read.
  op::Stored constant_at(Index offset, const TensorView& elements) const;

 private:
  void read(Index offset, Tensor& elements) const;

  std::filesystem::path path_;
  Index size_ = 0;
  int descriptor_ = -1;
};

/// Throws if links lead out of the model's folder. A model that is itself a link, as in a hub's cache, has two of
/// those.
void require_beside(const std::filesystem::path& model, const std::filesystem::path& data);

}  // namespace legato
