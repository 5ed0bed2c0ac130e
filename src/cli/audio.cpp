#include "audio.hpp"

#include <algorithm>
#include <numeric>

#include "errors.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

constexpr std::size_t block_frames = 512;

/// That is no error, since recorders that are stopped leave such files. libsndfile only notes it in its log.
bool is_cut_short(SNDFILE* file, const SF_INFO& info) {
  std::string log(1 << 14, '\0');
  sf_command(file, SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size()));
  const auto is_mismatch = [](std::string_view line) {
    return (line.starts_with("data") || line.starts_with("SSND")) && line.find("should be") != std::string_view::npos;
  };
  return info.frames == SF_COUNT_MAX || log.find("end-of-stream") != std::string::npos ||
         std::ranges::any_of(split(log, '\n'), is_mismatch);
}

}  // namespace

int raw_format(std::string_view pcm) {
  return (pcm == "s16le" ? SF_FORMAT_PCM_16 : SF_FORMAT_FLOAT) | SF_FORMAT_RAW | SF_ENDIAN_LITTLE;
}

AudioReader::AudioReader(const std::string& path, const AudioArguments& arguments)
    : name_(path == "-" ? "standard input" : path), channel_(arguments.channel) {
  const int rate = arguments.model_rate();
  if (arguments.pcm) info_ = {.samplerate = rate, .channels = 1, .format = raw_format(*arguments.pcm)};
  file_.reset(sf_open(path.c_str(), SFM_READ, &info_));
  if (!file_) {
    const bool unreadable = sf_error(nullptr) == SF_ERR_SYSTEM;
    fail("{}: {}{}", name_, sf_strerror(nullptr),
         unreadable || arguments.pcm ? "" : " Give WAV, Ogg, AIFF, a FLAC file, or raw samples with --pcm.");
  }
  if (!is_live() && is_cut_short(file_.get(), info_))
    fmt::print(stderr, "legato: {} seems to be cut short; taking the audio that is there\n", name_);
  if (channel_ >= info_.channels)
    fail("{} has no channel {}; it has {}, counted from 0", name_, channel_.value(), info_.channels);
  frames_.resize(block_frames * static_cast<std::size_t>(info_.channels));

  if (rate == info_.samplerate) return;
  if (!arguments.rate) {
    fail("{} is at {} Hz, and the model does not say which rate it expects; give that with --rate, such as --rate {}",
         name_, info_.samplerate, default_sample_rate);
  }
  ratio_ = static_cast<double>(rate) / info_.samplerate;
  if (src_is_valid_ratio(ratio_) == 0) fail("{}: cannot resample from {} Hz to {} Hz", name_, info_.samplerate, rate);
  int error = 0;
  resampler_.reset(src_callback_new(refill_resampler, SRC_SINC_MEDIUM_QUALITY, 1, &error, this));
  if (!resampler_) fail("{}: {}", name_, src_strerror(error));
  resampler_input_.resize(block_frames);
}

std::size_t AudioReader::read(std::span<float> samples) {
  const std::size_t count = resampler_
                                ? src_callback_read(resampler_.get(), ratio_, std::ssize(samples), samples.data())
                                : read_mono(samples);
  if (sf_error(file_.get()) != 0) fail("{}: {}", name_, sf_strerror(file_.get()));
  if (resampler_ && src_error(resampler_.get()) != 0) fail("{}: {}", name_, src_strerror(src_error(resampler_.get())));
  if (count < samples.size() && !is_live() && info_.frames != SF_COUNT_MAX && position_ < info_.frames)
    fail("{} is cut short: it has {} of its {} samples", name_, position_, info_.frames);
  return count;
}

std::size_t AudioReader::read_mono(std::span<float> samples) noexcept {
  std::size_t filled = 0;
  while (filled < samples.size()) {
    const auto wanted = static_cast<sf_count_t>(std::min(block_frames, samples.size() - filled));
    const sf_count_t count = sf_readf_float(file_.get(), frames_.data(), wanted);
    const float* frame = frames_.data();
    for (sf_count_t i = 0; i < count; ++i, frame += info_.channels) {
      samples[filled++] =
          channel_ ? frame[*channel_]
                   : std::accumulate(frame, frame + info_.channels, 0.0F) / static_cast<float>(info_.channels);
    }
    position_ += count;
    if (count < wanted) break;
  }
  return filled;
}

long AudioReader::refill_resampler(void* self, float** samples) noexcept {
  auto& reader = *static_cast<AudioReader*>(self);
  *samples = reader.resampler_input_.data();
  return static_cast<long>(reader.read_mono(reader.resampler_input_));
}

}  // namespace legato::cli
