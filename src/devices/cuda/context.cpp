#include "devices/cuda/context.hpp"

#include <hwy/base.h>

#include "plan/memory.hpp"

namespace legato::cuda {
namespace {

/// Refuses a weight that would become infinite.
Tensor narrowed(const Tensor& wide, DType dtype) {
  if (wide.dtype() != DType::f32 || dtype != DType::f16) return wide.cast(dtype);
  constexpr float kOverflow = 65520;
  Tensor result(dtype, wide.shape());
  const auto narrow = [](float weight) {
    require(!(std::abs(weight) >= kOverflow) || std::isinf(weight), "the weight {} is too large for f16; use bf16",
            weight);
    return hwy::F16FromF32(weight);
  };
  std::ranges::transform(wide.as<float>(), reinterpret_cast<hwy::float16_t*>(result.data()), narrow);
  return result;
}

}  // namespace

std::shared_ptr<std::byte> Context::upload(const Tensor& constant, const View& view, DType dtype) {
  const std::scoped_lock lock(uploads_mutex_);
  if (uploads_.size() >= tidy_at_) {
    std::erase_if(uploads_, [](const auto& entry) { return entry.second.expired(); });
    tidy_at_ = 2 * uploads_.size() + 64;
  }
  auto& known =
      uploads_[{constant.data(), constant.dtype(), dtype, view.offset, view.extents.vector(), view.strides.vector()}];
  if (auto bytes = known.lock()) return bytes;

  const bool is_whole = view.is_dense() && view.size() == constant.size();
  const Tensor elements = narrowed(
      is_whole ? constant : strided_copy(constant, view.extents.vector(), view.strides.vector(), view.offset), dtype);
  // Holding the constant keeps its address from meaning another.
  const auto size = static_cast<Index>(elements.bytes());
  const auto owner = std::make_shared<std::pair<Tensor, std::shared_ptr<std::byte>>>(constant, gpu->allocate(size));
  gpu->copy(owner->second.get(), elements.data(), size);
  std::shared_ptr<std::byte> bytes(owner, owner->second.get());
  known = bytes;
  return bytes;
}

void Context::at_desk(const std::function<void(Desk&)>& use) {
  std::unique_lock lock(desks_mutex_);
  desk_freed_.wait(lock, [&] { return !std::ranges::all_of(desks_, &Desk::is_taken); });
  Desk& desk = *std::ranges::find(desks_, false, &Desk::is_taken);
  desk.number = static_cast<int>(&desk - desks_.data());
  desk.is_taken = true;
  lock.unlock();
  const auto leave = [&](Desk* taken) {
    lock.lock();
    taken->is_taken = false;
    desk_freed_.notify_one();
  };
  const std::unique_ptr<Desk, decltype(leave)> guard(&desk, leave);
  if (!desk.queue) desk.queue = gpu->new_queue();
  desk.queue->with_gpu([&] { use(desk); });
}

bool Context::grow(Room& room, Index size, bool is_pinned) const {
  if (size <= room.size) return false;
  // A cache that grows by one step at a time should not move it each time.
  size = std::max(size, room.size + room.size / 4);
  room = {};
  room = {is_pinned ? gpu->allocate_pinned(size) : gpu->allocate(size), size};
  return true;
}

}  // namespace legato::cuda
