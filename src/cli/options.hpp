// The flags that say how to compile a model.
#pragma once

#include <legato/legato.hpp>
#include <string>
#include <vector>

namespace legato::cli {

/// As typed on the command line.
struct ModelArguments {
  std::string path;
  std::string device = "cpu";
  std::string precision = "f32";
  int threads = 0;
  std::vector<std::string> shapes;     ///< NAME=1,576
  std::vector<std::string> constants;  ///< NAME=VALUE
  std::vector<std::string> state;      ///< auto, none or IN=OUT
};

Options options_for(const Model& model, const ModelArguments& arguments);

/// A single value with as many axes as the input has, since exporters write scalars as [] or [1].
Tensor shaped_for(const Port& input, const Tensor& scalar);

}  // namespace legato::cli
