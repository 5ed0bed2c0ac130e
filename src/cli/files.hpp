#pragma once

#include <filesystem>
#include <string>

namespace legato::cli {

std::string read_file(const std::string& path);
/// Replaces the file in one step: after a failure it is as it was.
void write_file(const std::filesystem::path& path, std::string_view bytes);
/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

}  // namespace legato::cli
