// From the files on the command line to the inputs of a call.
#pragma once

#include <legato/legato.hpp>
#include <string>
#include <vector>

#include "image.hpp"
#include "npz.hpp"

namespace legato::cli {

struct InputArguments {
  std::vector<std::string> files;  ///< NAME=FILE or FILE
  ImageArguments images;
};

/// Reads .npy and .npz files, and images. Those without a name take those of the program's remaining inputs, in order.
/// Whether arrays fit the program is for the call to say.
std::vector<Array> read_feeds(const InputArguments& arguments, const Program& program);

/// Views of the feeds for `Stream::run`. Those named after a state are written to it instead.
std::vector<NamedInput> connect(const std::vector<Array>& feeds, Stream& stream);

}  // namespace legato::cli
