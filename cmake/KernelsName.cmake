# Run with -P. Writes OUTPUT, a source that holds one hash of the files that LISTING names.
file(STRINGS "${LISTING}" files)
foreach(file IN LISTS files)
  file(SHA256 "${file}" hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE "${OUTPUT}" "#include <string_view>\nnamespace legato { std::string_view kernels_name() { return \"${hash}\"; } }\n")
