// A compiled file as bytes: a header, the tensors, and the index that says what they are.
#pragma once

#include <filesystem>

#include "file/section.hpp"

namespace legato::file {

/// Whether these first bytes of a file are those of a compiled one.
bool starts_as_program(std::span<const std::byte> bytes);

/// Of an open file that is not empty, read-only.
std::shared_ptr<std::byte> map(int descriptor, Index size);
std::shared_ptr<Image> map(const std::filesystem::path& path);
/// Throws unless the image is a whole file of a version that this release reads.
Section checked_index(const std::shared_ptr<const Image>& image);

std::vector<std::byte> to_bytes(const Heap& heap, const Section& index);
/// The path has its old contents until it has all of the new.
void write(const std::filesystem::path& path, const Heap& heap, const Section& index);

}  // namespace legato::file
