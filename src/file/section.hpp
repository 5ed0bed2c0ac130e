// The parts of a compiled file: tensors, which are used where they lie, and encoded values that refer to them.
#pragma once

#include <legato/tensor.hpp>
#include <unordered_map>

namespace legato::file {

/// Of the header, and what every tensor starts at a multiple of.
constexpr Index kLine = 64;

/// A file's bytes in memory.
struct Image {
  std::shared_ptr<std::byte> bytes;
  Index size = 0;
  std::string name;
  bool is_tuned = false;  ///< Whether its packed weights and plans suit the device that it was opened for.
};

/// A value that `codec.hpp` encoded. It stays bytes until someone needs it.
struct Section {
  std::string_view bytes;
  std::shared_ptr<const std::string> made;  ///< Holds them if they are new,
  std::shared_ptr<const Image> image;       ///< and this if they were read.
  int depth = 0;
};

/// The tensors of a file that is being made.
class Heap {
 public:
  /// Where in the file the elements will be. Equal ones share a place.
  Index place(const Tensor& tensor);

  const std::vector<std::pair<Index, Tensor>>& placed() const { return placed_; }
  Index end() const { return end_; }

 private:
  std::vector<std::pair<Index, Tensor>> placed_;
  std::unordered_multimap<std::uint64_t, std::size_t> by_ends_;
  Index end_ = kLine;
};

}  // namespace legato::file
