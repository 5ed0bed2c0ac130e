// It needs only the public headers, so the command writes its own files with it too.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <legato/tensor.hpp>
#include <random>

namespace legato::file {

[[noreturn]] inline void fail_to_write(const std::filesystem::path& path) {
  throw Error("cannot write " + path.string() + ": " + std::generic_category().message(errno));
}

/// Returns where the bytes would end up, so that a symbolic link is written through and not replaced.
inline std::filesystem::path require_writable(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  std::error_code problem;
  const fs::file_status old = fs::status(path, problem);
  if (!path.has_filename() || (fs::exists(old) && !fs::is_regular_file(old)))
    throw Error("cannot write '" + path.string() + "': not a regular file");
  fs::path destination = fs::weakly_canonical(fs::absolute(path), problem);
  if (problem) throw Error("cannot write " + path.string() + ": " + problem.message());
  if (access(destination.parent_path().c_str(), W_OK) != 0) fail_to_write(path);
  return destination;
}

/// The path has its old contents until it has all of the new. `write(draft)` fills an empty file, or returns false and
/// leaves the cause in `errno`.
template <class Write>
void replace(const std::filesystem::path& path, const Write& write) {
  namespace fs = std::filesystem;
  const fs::path destination = require_writable(path);
  const fs::path draft = destination.parent_path() / (".legato-" + std::to_string(std::random_device()()) + ".tmp");
  std::error_code ignored;
  const fs::file_status old = fs::status(destination, ignored);
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, fs::exists(old) ? 0600 : 0666);
  if (file < 0) fail_to_write(path);
  try {
    if (!write(draft)) fail_to_write(path);
    if (fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
    if (fsync(file) != 0 || rename(draft.c_str(), destination.c_str()) != 0) fail_to_write(path);
  } catch (...) {
    close(file);
    unlink(draft.c_str());
    throw;
  }
  close(file);
}

}  // namespace legato::file
