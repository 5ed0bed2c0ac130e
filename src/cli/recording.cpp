#include "recording.hpp"

#include <algorithm>
#include <numeric>

#include "errors.hpp"
#include "npz.hpp"

namespace legato::cli {
namespace {

Tensor joined(const std::vector<Tensor>& parts, int axis) {
  if (parts.size() == 1) return parts.front();
  Extents shape = parts.front().shape();
  shape[axis] = 0;
  for (const Tensor& part : parts) shape[axis] += part.shape()[axis];
  Tensor whole(parts.front().dtype(), shape);
  const auto rows =
      static_cast<std::size_t>(std::accumulate(shape.begin(), shape.begin() + axis, Index{1}, std::multiplies()));
  std::byte* next = whole.data();
  for (std::size_t row = 0; row < rows; ++row)
    for (const Tensor& part : parts)
      next = std::copy_n(part.data() + row * (part.bytes() / rows), part.bytes() / rows, next);
  return whole;
}

}  // namespace

void Recording::add(const Port& output, const Tensor& result) {
  auto track = std::ranges::find(tracks_, output.name, &Track::name);
  if (track == tracks_.end()) track = tracks_.insert(track, {output.name, output.time_axis.value_or(0), {}});
  Extents shape = result.shape();
  if (!output.time_axis) shape.insert(shape.begin(), 1);
  if (const Extents& first = track->parts.empty() ? shape : track->parts.front().shape();
      !output.time_axis && first != shape) {
    fail("cannot stack output '{}': it was {} and is now {}", output.name,
         to_string(TensorView(result.dtype(), std::span(first).subspan(1), nullptr)), to_string(result));
  }
  track->parts.emplace_back(TensorView(result.dtype(), shape, result.data()));
}

void Recording::save(const std::string& path) const {
  std::vector<Array> arrays;
  arrays.reserve(tracks_.size());
  for (const Track& track : tracks_) arrays.push_back({track.name, joined(track.parts, track.axis)});
  write_npz(path, arrays);
}

}  // namespace legato::cli
