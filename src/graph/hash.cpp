#include "graph/hash.hpp"

#include <xxhash.h>

namespace legato {

std::uint64_t hash_with_avx2(const void* bytes, std::size_t size, std::uint64_t seed);

std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return hash_with_avx2(bytes.data(), bytes.size(), seed);
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t hash_pieces(std::span<const std::span<const std::byte>> pieces) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  for (const std::span<const std::byte> piece : pieces) XXH3_64bits_update(&state, piece.data(), piece.size());
  return XXH3_64bits_digest(&state);
}

}  // namespace legato
