#include "audio_out.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "../file/replace.hpp"
#include "errors.hpp"
#include "files.hpp"

namespace legato::cli {
namespace {

std::optional<int> format_for(const std::string& path) {
  // RF64 becomes plain WAV unless it passes 4 GiB.
  const std::map<std::string, int> formats{{".wav", SF_FORMAT_RF64 | SF_FORMAT_FLOAT},
                                           {".flac", SF_FORMAT_FLAC | SF_FORMAT_PCM_24},
                                           {".ogg", SF_FORMAT_OGG | SF_FORMAT_VORBIS}};
  const auto found = formats.find(extension_of(path));
  return found == formats.end() ? std::nullopt : std::optional(found->second);
}

void write(const std::string& path, const std::string& name, SF_INFO info,
           const std::function<void(const SampleSink&)>& produce) {
  SoundFile file(sf_open(path.c_str(), SFM_WRITE, &info), sf_close);
  if (!file) fail("cannot write {}: {}", name, sf_strerror(nullptr));
  sf_command(file.get(), SFC_RF64_AUTO_DOWNGRADE, nullptr, SF_TRUE);
  const bool clips = (info.format & SF_FORMAT_SUBMASK) <= SF_FORMAT_PCM_32;
  sf_command(file.get(), SFC_SET_CLIPPING, nullptr, clips ? SF_TRUE : SF_FALSE);
  Index clipped = 0;
  produce([&](std::span<const float> samples) {
    if (!std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); }))
      fail("cannot write {}: the model gave a sample that is not finite", name);
    if (clips) clipped += std::ranges::count_if(samples, [](float sample) { return std::abs(sample) > 1; });
    if (sf_write_float(file.get(), samples.data(), std::ssize(samples)) != std::ssize(samples))
      fail("cannot write {}: {}", name, sf_strerror(file.get()));
  });
  // Encoders write their last block here, and libsndfile does not pass on whether that worked.
  errno = 0;
  if (sf_close(file.release()) != 0 || errno == ENOSPC || errno == EFBIG || errno == EDQUOT || errno == EIO)
    file::fail_to_write(name);
  if (clipped > 0)
    fmt::print(stderr, "legato: {} samples beyond full scale were clipped; a .wav file keeps them\n", clipped);
}

}  // namespace

bool takes_audio(const std::string& path) { return path == "-" || format_for(path); }

void write_audio(const std::string& path, const AudioArguments& arguments,
                 const std::function<void(const SampleSink&)>& produce) {
  const SF_INFO info{.samplerate = arguments.model_rate(),
                     .channels = 1,
                     .format = format_for(path).value_or(raw_format(arguments.pcm.value_or("f32le")))};
  constexpr int highest_vorbis_rate = 200000;  // libsndfile crashes past it.
  if (extension_of(path) == ".ogg" && info.samplerate > highest_vorbis_rate)
    fail("cannot write {}: Vorbis takes at most {} Hz, not {}", path, highest_vorbis_rate, info.samplerate);
  if (path == "-") return write(path, "standard output", info, produce);
  file::replace(path, [&](const std::filesystem::path& draft) {
    write(draft, path, info, produce);
    return true;
  });
}

}  // namespace legato::cli
