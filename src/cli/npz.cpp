#include "npz.hpp"

#include <unistd.h>
#include <unzip.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string_view>
#include <system_error>

#include "../file/replace.hpp"
#include "errors.hpp"
#include "npy.hpp"

namespace legato::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view member_suffix = ".npy";
constexpr std::size_t longest_member_name = 0xffff;
constexpr std::size_t block_size = 1 << 16;

Array read_member(unzFile archive, const std::string& path) {
  std::string name(longest_member_name, '\0');
  unz_file_info64 info{};
  if (unzGetCurrentFileInfo64(archive, &info, name.data(), name.size(), nullptr, 0, nullptr, 0) != UNZ_OK ||
      unzOpenCurrentFile(archive) != UNZ_OK) {
    fail("{}: the .npz file is damaged", path);
  }
  name.resize(info.size_filename);
  if (name.ends_with(member_suffix)) name.resize(name.size() - member_suffix.size());

  // Memory follows the data that is there, not the size that the archive claims.
  std::string bytes;
  std::string block(block_size, '\0');
  int count = 0;
  while ((count = unzReadCurrentFile(archive, block.data(), block_size)) > 0) bytes.append(block, 0, count);
  const std::string origin = fmt::format("{}: array {:?}", path, name);
  if (count < 0 || unzCloseCurrentFile(archive) != UNZ_OK || bytes.size() != info.uncompressed_size) {
    fail("{} is damaged", origin);
  }
  return {name, decode_npy(bytes, origin)};
}

bool write_member(zipFile archive, const Array& array) {
  const std::string name = array.name + std::string(member_suffix);
  if (name.size() > longest_member_name) fail("the name '{:.40}...' is too long for a .npz file", name);

  constexpr int stored = 0;
  constexpr uLong utf8_name = 1 << 11;
  constexpr int zip64 = 1;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};  // Equal outputs make equal files.
  if (zipOpenNewFileInZip4_64(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, stored, 0, 0, 0, 0, 0,
                              nullptr, 0, 0, utf8_name, zip64) != ZIP_OK) {
    return false;
  }
  const std::string bytes = encode_npy(array.tensor);
  for (std::size_t at = 0; at < bytes.size(); at += block_size) {
    const auto count = static_cast<unsigned>(std::min(block_size, bytes.size() - at));
    if (zipWriteInFileInZip(archive, bytes.data() + at, count) != ZIP_OK) return false;
  }
  return zipCloseFileInZip(archive) == ZIP_OK;
}

bool write_archive(const fs::path& path, const std::vector<Array>& arrays) {
  const auto close = [](zipFile file) { return zipClose(file, nullptr); };
  std::unique_ptr<void, decltype(close)> archive(zipOpen64(path.c_str(), APPEND_STATUS_CREATE), close);
  return archive &&
         std::ranges::all_of(arrays, [&](const Array& array) { return write_member(archive.get(), array); }) &&
         close(archive.release()) == ZIP_OK;
}

}  // namespace

std::vector<Array> read_npz(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) fail("{}: {}", path, std::generic_category().message(errno));
  const std::unique_ptr<void, decltype(&unzClose)> archive(unzOpen64(path.c_str()), unzClose);
  unz_global_info64 info{};
  if (unzGetGlobalInfo64(archive.get(), &info) != UNZ_OK) fail("{}: not a .npz file, or cut short", path);

  std::vector<Array> arrays;
  while (arrays.size() < info.number_entry) {
    if (!arrays.empty() && unzGoToNextFile(archive.get()) != UNZ_OK) fail("{}: the .npz file is damaged", path);
    arrays.push_back(read_member(archive.get(), path));
  }
  return arrays;
}

void write_npz(const fs::path& path, const std::vector<Array>& arrays) {
  file::replace(path, [&](const fs::path& draft) { return write_archive(draft, arrays); });
}

}  // namespace legato::cli
