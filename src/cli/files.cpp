#include "files.hpp"

#include <fstream>
#include <sstream>

#include "../file/replace.hpp"
#include "errors.hpp"

namespace legato::cli {

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}: {}", path, std::generic_category().message(errno));
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  file::replace(
      path, [&](const auto& draft) { return !(std::ofstream(draft, std::ios::binary) << bytes << std::flush).fail(); });
}

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = std::tolower(letter, std::locale::classic());
  return extension;
}

}  // namespace legato::cli
