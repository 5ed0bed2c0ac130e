// Choosing each layer's precision, and taking a fixed-point program to a microcontroller.
#pragma once

#include <legato/legato.hpp>

#pragma GCC visibility push(default)
namespace legato {

/// Errors are relative L2 errors of the worst output, against the program in f32.
struct QuantizationReport {
  struct Layer {
    std::string name, precision;
    /// What it adds when it alone is narrowed, for each precision that would make it cheaper.
    std::map<std::string, double> errors;
    Index saturations = 0;  ///< On the samples that were held out.
  };
  std::vector<Layer> layers;
  double error = 0;                      ///< On the samples that the layers were ranked on.
  std::optional<double> held_out_error;  ///< On the last quarter, if there are two or more.
  std::vector<double> drift;             ///< In consecutive parts of one stream that repeats that quarter.
  Index drift_steps = 0;                 ///< The length of that stream.
};

std::string to_string(const QuantizationReport& report);

struct Quantized {
  Program program;
  QuantizationReport report;
};

/// Hears of each trial, and may throw to stop.
using Progress = std::function<void(int done, int total)>;

/// Makes each layer as narrow as the budget allows on `Options::samples`. It chooses among f32, int16 and int8; or,
/// with the precision "fixed", between weights of 16 and of 8 bits.
Quantized quantize(const Model& model, const Options& options, double max_error, const Progress& progress = {});

/// C sources that need no heap, operating system or floating point.
struct EmbeddedImage {
  std::map<std::string, std::string> files;
  Index flash_bytes = 0;  ///< Of the constants. The runtime's code comes on top.
  Index state_bytes = 0, scratch_bytes = 0;
};

/// For a fixed-point program, with the shapes of any inputs that have open axes. `name` starts the C names.
EmbeddedImage export_embedded(const Program& program, const std::string& name, const Shapes& shapes = {});

}  // namespace legato
#pragma GCC visibility pop
