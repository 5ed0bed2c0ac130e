// Compiled for AVX2, which is twice as fast. It must share no inline function with other files.
#include <xxhash.h>

#include <cstdint>

namespace legato {

std::uint64_t hash_with_avx2(const void* bytes, std::size_t size, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes, size, seed);
}

}  // namespace legato
