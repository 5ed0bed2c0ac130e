// A stream as bytes. docs/streams.md describes the format.
#pragma once

#include "runtime/stream_state.hpp"

namespace legato::detail {

std::vector<std::byte> take_snapshot(const StreamState& stream);
/// Takes a new stream.
void restore_snapshot(StreamState& stream, std::span<const std::byte> snapshot);

}  // namespace legato::detail
