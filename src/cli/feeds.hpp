// From the files on the command line to the inputs of a call.
#pragma once

#include <legato/legato.hpp>
#include <string>
#include <vector>

#include "npz.hpp"

namespace legato::cli {

/// Reads NAME=FILE.npy, FILE.npy and FILE.npz arguments. Arrays without a name take those of the
/// program's remaining inputs, in order. Whether the result fits the program is for the call to say.
std::vector<Array> read_feeds(const std::vector<std::string>& arguments, const Program& program);

/// Views of the feeds for `Stream::run`. Those named after a state are written to it instead.
std::vector<NamedInput> connect(const std::vector<Array>& feeds, Stream& stream);

}  // namespace legato::cli
