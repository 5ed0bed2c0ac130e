// What one program keeps on a GPU.
#pragma once

#include <condition_variable>
#include <mutex>

#include "devices/cuda/gpu.hpp"
#include "plan/view.hpp"

namespace legato::cuda {

struct Settings {
  enum Libraries : std::uint8_t { where_faster, always, never, insist };
  Libraries libraries = where_faster;
  DType products = DType::f32;  ///< What products of f32 values read and write.
  bool allows_tf32 = false;
  bool allows_host = true;
};

/// Memory that only grows.
struct Room {
  std::shared_ptr<std::byte> bytes;
  Index size = 0;
};

/// What a call needs for itself. Calls at different desks overlap.
struct Desk {
  int number = 0;
  std::unique_ptr<Queue> queue;
  // Recorded graphs hold addresses in these two, and are void once `moves` has changed.
  Room arena, pinned;
  int moves = 0;
  Room staged, staged_pinned;  ///< For inputs and outputs that are on the host.
  bool is_taken = false;
};

class Context {
 public:
  static constexpr int kDesks = 4;

  Context(std::shared_ptr<const Gpu> opened, const Settings& chosen) : gpu(std::move(opened)), settings(chosen) {}

  const std::shared_ptr<const Gpu> gpu;
  const Settings settings;

  /// A dense copy of a view of a constant, which all plans share for as long as one holds it.
  std::shared_ptr<std::byte> upload(const Tensor& constant, const View& view, DType dtype);
  /// Waits for a free one.
  void at_desk(const std::function<void(Desk&)>& use);
  /// Loses the contents if that takes more.
  void grow(Room& room, Index size, bool is_pinned) const;

 private:
  using Key = std::tuple<const std::byte*, DType, DType, Index, Extents, Extents>;

  std::mutex uploads_mutex_, desks_mutex_;
  std::map<Key, std::weak_ptr<std::byte>> uploads_;
  std::size_t tidy_at_ = 0;
  std::array<Desk, kDesks> desks_;
  std::condition_variable desk_freed_;
};

}  // namespace legato::cuda
