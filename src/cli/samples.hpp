// The flags that quantizing and fixed point take, and the calls that they name.
#pragma once

#include "image.hpp"
#include "options.hpp"
#include "waveform.hpp"

namespace legato::cli {

struct SampleArguments : AudioArguments {
  std::vector<std::string> files;
  ImageArguments images;
  std::vector<std::string> input_scales, state_ranges;  ///< NAME=NUMBER
  FixedOptions fixed;

  bool are_given() const {
    return !files.empty() || !input_scales.empty() || !state_ranges.empty() || fixed != FixedOptions();
  }
};

/// With the files' calls as the samples. Audio also settles the shape and the sample rate.
Options options_for(const Model& model, const ModelArguments& arguments, const SampleArguments& samples);

}  // namespace legato::cli
