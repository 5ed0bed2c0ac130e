// The verbs and their arguments. main.cpp fills these in; each verb has a file of its name.
#pragma once

#include <legato/tensor.hpp>
#include <optional>
#include <string>
#include <vector>

#include "feeds.hpp"
#include "json.hpp"
#include "options.hpp"
#include "samples.hpp"

namespace legato::cli {

struct RunArguments {
  ModelArguments model;
  InputArguments inputs;
  std::optional<std::string> output;
};

struct StreamArguments : AudioArguments {
  ModelArguments model;
  std::string audio;
  bool has_time_axis = false;
  std::optional<double> segment_threshold;
  std::optional<std::string> output;
};

struct BenchArguments {
  ModelArguments model;
  InputArguments inputs;
  double seconds = 1;
  std::optional<Index> calls;
  bool profile = false;
  std::optional<std::string> trace;
};

struct CheckArguments {
  ModelArguments model;
  InputArguments inputs;
  std::optional<Index> steps;
  double tolerance = 1e-4;
  unsigned seed = 0;
};

struct CompileArguments {
  ModelArguments model;
  SampleArguments samples;
  std::vector<std::string> time_axes;  ///< NAME=AXIS
  std::string target;
  std::optional<std::string> output;
};

std::filesystem::path output_of(const CompileArguments& arguments);
/// And says so, after what `result` holds.
void save(const Program& program, const CompileArguments& arguments, Json result = {});

struct QuantizeArguments : CompileArguments {
  double max_error = 1e-2;
};

struct ExportArguments {
  ModelArguments model;
  SampleArguments samples;
  std::optional<std::string> name;
  std::string folder;
};

struct InspectArguments {
  ModelArguments model;
  std::optional<std::string> html;
};

void run(const RunArguments& arguments);
void stream(const StreamArguments& arguments);
void inspect(const InspectArguments& arguments);
void compile(const CompileArguments& arguments);
void quantize(const QuantizeArguments& arguments);
void export_image(const ExportArguments& arguments);
void bench(const BenchArguments& arguments);
void check(const CheckArguments& arguments);

}  // namespace legato::cli
