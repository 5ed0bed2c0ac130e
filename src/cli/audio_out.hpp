#pragma once

#include <functional>

#include "audio.hpp"

namespace legato::cli {

/// Whether the name is that of an audio file, or is "-" for raw samples on standard output.
bool takes_audio(const std::string& path);

using SampleSink = std::function<void(std::span<const float>)>;

/// Writes what `produce` gives to its sink, at the model's rate. After a failure, a file is as it was.
void write_audio(const std::string& path, const AudioArguments& arguments,
                 const std::function<void(const SampleSink&)>& produce);

}  // namespace legato::cli
