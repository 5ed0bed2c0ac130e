#include "graph/allocation.hpp"

#include <sys/mman.h>

#include "graph/error.hpp"

namespace legato {

void fetch_pages(std::byte* bytes, Index size) {
  constexpr Index kPage = 4096;
  const auto before = static_cast<Index>(-reinterpret_cast<std::uintptr_t>(bytes) % kPage);
  if (size < 4 * kPage) return;
  // Memory that the heap has had before is there already.
  unsigned char is_resident = 0;
  mincore(bytes + before + (size - before - 1) / kPage * kPage - kPage, 1, &is_resident);
  if (is_resident % 2 == 0) madvise(bytes + before, size - before, MADV_POPULATE_WRITE);
}

std::byte* allocate_bytes(Index size) {
  // Huge pages also save most TLB misses when large weights stream through.
  const bool is_huge = size >= 2 * kHugePage;
  void* memory = nullptr;
  require(posix_memalign(&memory, is_huge ? kHugePage : kAlignment, std::max<Index>(size, 1)) == 0,
          "out of memory for {} bytes", size);
  auto* bytes = static_cast<std::byte*>(memory);
  if (is_huge) madvise(memory, size, MADV_HUGEPAGE);
  fetch_pages(bytes, size);
  return bytes;
}

Tensor uninitialised(DType dtype, Extents shape) {
  const auto size = static_cast<Index>(TensorView(dtype, shape, nullptr).bytes());
  auto* bytes = size < kAlignment * kAlignment ? static_cast<std::byte*>(std::malloc(std::max<Index>(size, 1)))
                                               : allocate_bytes(size);
  require(bytes != nullptr, "out of memory");
  return {dtype, std::move(shape), {bytes, std::free}};
}

}  // namespace legato
