#include "devices/cuda/context.hpp"

#include "devices/cuda/chains.hpp"

namespace legato::cuda {
namespace {

void require_fit_for_f16(std::span<const float> weights) {
  constexpr float kOverflow = 65520;
  const auto found =
      std::ranges::find_if(weights, [](float weight) { return std::abs(weight) >= kOverflow && !std::isinf(weight); });
  if (found != weights.end()) fail("the weight {} is too large for f16; use bf16", *found);
}

/// The GPU rearranges and narrows large weights many times sooner than the host would.
void rearrange(Queue& queue, const std::byte* from, DType from_type, View view, std::byte* to, DType dtype) {
  Schedule schedule;
  const auto buffer = [&](const std::byte* address, DType own) {
    return schedule.add_buffer({own, 0, {Regions::constants, reinterpret_cast<Index>(address)}}, view.extents,
                               dense_strides(view.extents));
  };
  view.buffer = buffer(from, from_type).buffer;
  schedule.copy(view, buffer(to, dtype));
  StepList list;
  Encoder encoder(list, schedule);
  Chains().encode(schedule.tasks.front(), schedule, encoder);
  queue.launch(ChainParams::id, &list.params_of<ChainParams>(0), {});
  queue.finish();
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

  // Only the part that the view spans goes there.
  const auto [low, high] = view.range();
  const auto element_size = static_cast<Index>(size_of(constant.dtype()));
  if (constant.dtype() == DType::f32 && dtype == DType::f16)
    require_fit_for_f16(constant.as<float>().subspan(low, high + 1 - low));
  std::shared_ptr<std::byte> remote = gpu->allocate((high + 1 - low) * element_size);
  gpu->copy(remote.get(), constant.data() + low * element_size, (high + 1 - low) * element_size);
  if (!view.is_dense() || dtype != constant.dtype()) {
    const auto plain = std::exchange(remote, gpu->allocate(view.size() * static_cast<Index>(size_of(dtype))));
    const View shifted{0, view.offset - low, view.extents, view.strides};
    at_desk([&](Desk& desk) { rearrange(*desk.queue, plain.get(), constant.dtype(), shifted, remote.get(), dtype); });
  }
  // Holding the constant keeps its address from meaning another.
  const auto owner = std::make_shared<std::pair<Tensor, std::shared_ptr<std::byte>>>(constant, std::move(remote));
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

void Context::grow(Room& room, Index size, bool is_pinned) const {
  if (size <= room.size) return;
  // A cache that grows by one step at a time should not move it each time.
  size = std::max(size, room.size + room.size / 4);
  room = {};
  room = {is_pinned ? gpu->allocate_pinned(size) : gpu->allocate(size), size};
}

}  // namespace legato::cuda
