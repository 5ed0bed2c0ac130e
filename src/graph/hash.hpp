#pragma once

#include <cstdint>
#include <span>

namespace legato {

/// XXH3. Stored data holds these, so the function can never change. Seeding with one hash chains on the next.
std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed = 0);

/// The same as for the pieces joined.
std::uint64_t hash_pieces(std::span<const std::span<const std::byte>> pieces);

}  // namespace legato
