#pragma once

#include <legato/tensor.hpp>

namespace legato {

/// A cache line, and the widest vector.
constexpr Index kAlignment = 64;
constexpr Index kHugePage = Index{2} << 20;

/// Aligned bytes for `std::free`, with any contents. Their pages come all at once, which takes a fraction of the time
/// of a fault for each.
std::byte* allocate_bytes(Index size);

/// Has the system bring the pages of memory that is about to be written.
void fetch_pages(std::byte* bytes, Index size);

/// For a caller that writes every element.
Tensor uninitialised(DType dtype, Extents shape);

}  // namespace legato

// For plain loops over many weights. Either copy gives the same bits, as neither fuses a multiply and an add.
// Clang 19 leaves out the inline functions that such copies call.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define LEGATO_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define LEGATO_VECTORISED
#endif
