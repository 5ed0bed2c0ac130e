#include "graph/allocation.hpp"

#include <sys/mman.h>

#include <memory>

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

namespace {

/// Huge pages also save most TLB misses when large weights stream through.
Index alignment_for(Index size) { return size >= 2 * kHugePage ? kHugePage : kAlignment; }

std::byte* with_pages(void* memory, Index size) {
  if (alignment_for(size) == kHugePage) madvise(memory, size, MADV_HUGEPAGE);
  fetch_pages(static_cast<std::byte*>(memory), size);
  return static_cast<std::byte*>(memory);
}

}  // namespace

std::byte* allocate_bytes(Index size) {
  void* memory = nullptr;
  require(posix_memalign(&memory, alignment_for(size), std::max<Index>(size, 1)) == 0, "out of memory for {} bytes",
          size);
  return with_pages(memory, size);
}

Tensor uninitialised(DType dtype, Extents shape) {
  const auto size = static_cast<Index>(TensorView(dtype, shape, nullptr).bytes());
  // Aligned by hand. What posix_memalign frees is too small for its next request of that size, so the heap would grow.
  const Index alignment = size < kAlignment * kAlignment ? 1 : alignment_for(size);
  std::size_t room = size + alignment;
  const std::shared_ptr<void> block(std::malloc(room), std::free);
  void* memory = block.get();
  require(memory != nullptr, "out of memory for {} bytes", size);
  return {dtype, std::move(shape), {block, with_pages(std::align(alignment, size, memory, room), size)}};
}

}  // namespace legato
