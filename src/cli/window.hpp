// From audio to the input of each call, and from its output back to audio.
#pragma once

#include "waveform.hpp"

namespace legato::cli {

/// The samples of one call: the context, then the new chunk.
class Window {
 public:
  explicit Window(AudioInput input);

  /// Slides on by a chunk, padded with zeros at the audio's end. Returns the number of new samples.
  Index advance(AudioReader& audio);
  /// In the input's shape: the samples, or their spectrum.
  TensorView contents() const;

  /// The samples that an output of the input's kind completes. They are `lag` behind the chunk.
  std::span<const float> samples_from(const Port& output, const Tensor& result);
  Index lag() const { return input_.stft ? input_.context : 0; }

 private:
  struct Fourier {
    Program forward, inverse;
    Tensor spectrum;
    std::vector<float> sums;  ///< Of the frames that overlap.
  };
  static Fourier fourier_for(const AudioInput& input);

  AudioInput input_;
  Tensor samples_;
  std::optional<Fourier> fourier_;
};

}  // namespace legato::cli
