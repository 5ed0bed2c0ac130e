#include "devices/cuda/staging.hpp"

#include "devices/cuda/steps.hpp"
#include "plan/memory.hpp"

namespace legato::cuda {
namespace {

/// Starting a copy takes longer than reaching this much across the bus.
constexpr Index kLargestUncopied = Index{16} << 10;
/// The host moves one piece to or from pinned memory while the bus moves another.
constexpr Index kPiece = Index{512} << 10;

}  // namespace

Staging::Staging(const Context& context, Desk& desk, std::span<const Array> arrays, std::byte** places)
    : queue_(*desk.queue) {
  Extents offsets;  // -1 for those that stay.
  Index room = 0;
  for (const Array& array : arrays) {
    const bool stays = context.gpu->holds(array.address);
    offsets.push_back(stays ? -1 : std::exchange(room, room + round_up(array.bytes, kGpuAlignment)));
  }
  context.grow(desk.staged, room, false);
  context.grow(desk.staged_pinned, room, true);
  if (contains(offsets, -1)) queue_.follow_default_stream();

  for (std::size_t i = 0; const auto& [address, bytes, is_output] : arrays) {
    const Index offset = offsets[i];
    std::byte*& place = places[i++] = address;
    if (offset < 0) continue;
    std::byte* pinned = desk.staged_pinned.bytes.get() + offset;
    std::byte* remote = desk.staged.bytes.get() + offset;
    const bool is_copied = bytes > kLargestUncopied;
    place = is_copied ? remote : pinned;
    for (Index done = 0; done < bytes; done += kPiece) {
      const Transfer piece{address + done, pinned + done, is_copied ? remote + done : nullptr,
                           std::min(kPiece, bytes - done)};
      if (is_output) {
        outputs_.push_back(piece);
        continue;
      }
      std::copy_n(piece.callers, piece.bytes, piece.pinned);
      if (is_copied) queue_.copy(piece.remote, piece.pinned, piece.bytes);
    }
  }
}

void Staging::download() const {
  const auto fetch = [&](std::size_t i) {
    if (i < outputs_.size() && outputs_[i].remote)
      queue_.copy(outputs_[i].pinned, outputs_[i].remote, outputs_[i].bytes);
  };
  fetch(0);
  queue_.finish();
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    fetch(i + 1);
    std::copy_n(outputs_[i].pinned, outputs_[i].bytes, outputs_[i].callers);
    if (i + 1 < outputs_.size() && outputs_[i + 1].remote) queue_.finish();
  }
}

}  // namespace legato::cuda
