#include "audio.hpp"

#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <numeric>

#include "errors.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

constexpr std::size_t block_frames = 512;

bool is_one_of(const SF_INFO& info, std::initializer_list<int> containers) {
  return std::ranges::count(containers, info.format & SF_FORMAT_TYPEMASK) > 0;
}

/// That is no error, since recorders that are stopped leave such files. libsndfile only notes it in its log.
bool is_cut_short(SNDFILE* file, const SF_INFO& info) {
  std::string log(1 << 14, '\0');
  sf_command(file, SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size()));
  const auto is_mismatch = [](std::string_view line) {
    const auto has = [&](std::string_view words) { return line.find(words) != std::string_view::npos; };
    return ((line.starts_with("data") || line.starts_with("SSND")) && has("should be")) || has("end-of-stream") ||
           has("does not match value from 'ds64'");
  };
  return (info.frames == SF_COUNT_MAX && is_one_of(info, {SF_FORMAT_OGG})) ||
         std::ranges::any_of(split(log, '\n'), is_mismatch);
}

/// Of a WAV or AIFF file. An Ogg file has none.
off_t declared_size(int descriptor) {
  struct {
    std::array<char, 4> mark;
    std::uint32_t size;
  } header{};
  const std::string_view mark(header.mark.data(), header.mark.size());
  if (pread(descriptor, &header, sizeof header, 0) != sizeof header || mark == "OggS") return 0;
  return off_t{sizeof header} + (mark == "RIFF" ? le32toh(header.size) : be32toh(header.size));
}

/// Only containers count whose marks raw samples do not have by chance.
bool has_header(const std::string& path) {
  SF_INFO info{};
  std::error_code absent;
  return path != "-" && std::filesystem::is_regular_file(path, absent) &&
         SoundFile(sf_open(path.c_str(), SFM_READ, &info), sf_close) &&
         is_one_of(info, {SF_FORMAT_WAV, SF_FORMAT_WAVEX, SF_FORMAT_RF64, SF_FORMAT_W64, SF_FORMAT_AIFF, SF_FORMAT_CAF,
                          SF_FORMAT_FLAC, SF_FORMAT_OGG});
}

}  // namespace

int raw_format(std::string_view pcm) {
  return (pcm == "s16le" ? SF_FORMAT_PCM_16 : SF_FORMAT_FLOAT) | SF_FORMAT_RAW | SF_ENDIAN_LITTLE;
}

AudioReader::AudioReader(const std::string& path, const AudioArguments& arguments)
    : name_(path == "-" ? "standard input" : path), channel_(arguments.channel) {
  open(path, arguments);
  if (channel_ >= info_.channels)
    fail("{} has no channel {}; it has {}, counted from 0", name_, channel_.value(), info_.channels);
  frames_.resize(block_frames * static_cast<std::size_t>(info_.channels));

  const int rate = arguments.model_rate();
  if (rate == info_.samplerate) return;
  if (!arguments.rate) {
    fail("{} is at {} Hz; give the rate that the model expects with --rate, such as --rate {}", name_, info_.samplerate,
         default_sample_rate);
  }
  ratio_ = static_cast<double>(rate) / info_.samplerate;
  if (src_is_valid_ratio(ratio_) == 0) fail("{}: cannot resample from {} Hz to {} Hz", name_, info_.samplerate, rate);
  int error = 0;
  resampler_.reset(src_callback_new(refill_resampler, SRC_SINC_MEDIUM_QUALITY, 1, &error, this));
  if (!resampler_) fail("{}: {}", name_, src_strerror(error));
  resampler_input_.resize(block_frames);
}

void AudioReader::open(const std::string& path, const AudioArguments& arguments) {
  source_.reset(path == "-" ? stdin : std::fopen(path.c_str(), "rb"));
  if (!source_) fail("{}: {}", name_, std::generic_category().message(errno));
  is_live_ = lseek(descriptor(), 0, SEEK_CUR) < 0;
  if (arguments.pcm && !has_header(path))
    info_ = {.samplerate = arguments.model_rate(), .channels = 1, .format = raw_format(*arguments.pcm)};
  file_.reset(sf_open_fd(descriptor(), SFM_READ, &info_, SF_FALSE));
  if (!file_) {
    const bool unreadable = sf_error(nullptr) == SF_ERR_SYSTEM;
    fail("{}: {}{}", name_, sf_strerror(nullptr),
         unreadable || arguments.pcm ? "" : " Give WAV, Ogg, AIFF, a FLAC file, or raw samples with --pcm.");
  }
  // libsndfile opens some others too, and loses their first bytes.
  if (is_live() &&
      !is_one_of(info_, {SF_FORMAT_RAW, SF_FORMAT_WAV, SF_FORMAT_WAVEX, SF_FORMAT_AIFF, SF_FORMAT_AU, SF_FORMAT_OGG}))
    fail("{}: this format cannot be read from a pipe; give its file, or WAV, Ogg, AIFF or raw samples", name_);
  if (!is_live() && is_cut_short(file_.get(), info_))
    fmt::print(stderr, "legato: {} seems to be cut short; taking the audio that is there\n", name_);
}

std::size_t AudioReader::read(std::span<float> samples) {
  const std::size_t count = resampler_
                                ? src_callback_read(resampler_.get(), ratio_, std::ssize(samples), samples.data())
                                : read_mono(samples);
  if (sf_error(file_.get()) != 0) fail("{}: {}", name_, sf_strerror(file_.get()));
  if (resampler_ && src_error(resampler_.get()) != 0) fail("{}: {}", name_, src_strerror(src_error(resampler_.get())));
  if (!std::ranges::all_of(samples.first(count), [](float sample) { return std::isfinite(sample); }))
    fail("{} has a sample that is not finite, shortly before {:.3f} s", name_,
         static_cast<double>(position_) / info_.samplerate);
  if (count < samples.size() && !is_live()) require_all_read();
  return count;
}

void AudioReader::require_all_read() const {
  if (info_.frames != SF_COUNT_MAX && position_ < info_.frames)
    fail("{} is cut short: it has {} of its {} samples", name_, position_, info_.frames);
  if (!is_one_of(info_, {SF_FORMAT_WAV, SF_FORMAT_WAVEX, SF_FORMAT_AIFF, SF_FORMAT_OGG})) return;
  // What lies inside a container's own length is metadata, and so is a tag after it.
  const off_t end = std::max(lseek(descriptor(), 0, SEEK_CUR), declared_size(descriptor()));
  std::array<char, 1024> rest{};
  if (pread(descriptor(), rest.data(), rest.size(), end) < std::ssize(rest)) return;
  const std::string_view start(rest.data(), 5);  // One byte may be padding.
  for (const std::string_view tag : {"ID3", "id3 ", "LIST", "APET"})
    if (start.find(tag) != std::string_view::npos) return;
  fail(
      "{} goes on after the {:.3f} s that it declares, as if its recorder was killed or files were joined; repair it "
      "first",
      name_, static_cast<double>(position_) / info_.samplerate);
}

std::size_t AudioReader::read_mono(std::span<float> samples) noexcept {
  std::size_t filled = 0;
  // A FLAC decoder that is asked for more would stumble over a tag at the end.
  while (filled < samples.size() && (is_live() || position_ < info_.frames)) {
    auto wanted = static_cast<sf_count_t>(std::min(block_frames, samples.size() - filled));
    if (!is_live()) wanted = std::min(wanted, info_.frames - position_);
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
