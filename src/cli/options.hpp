// The flags that say how to compile a model.
#pragma once

#include <legato/legato.hpp>
#include <string>
#include <vector>

namespace legato::cli {

/// As typed on the command line.
struct ModelArguments {
  std::string path;
  std::optional<std::string> device, precision, weights;
  std::optional<int> threads;
  std::vector<std::string> shapes;     ///< NAME=1,576
  std::vector<std::string> constants;  ///< NAME=VALUE
  std::vector<std::string> state;      ///< auto, none or IN=OUT
  bool finds_state = true;             ///< Where that list is empty.
  bool prints_json = false;
};

Options options_for(const Model& model, const ModelArguments& arguments);
Shapes shapes_for(const ModelArguments& arguments);
/// From NAME=AXIS.
std::map<std::string, int> time_axes_for(const std::vector<std::string>& texts);

/// From NAME=NUMBER.
std::map<std::string, double> numbers_for(std::string_view flag, const std::vector<std::string>& texts);

/// Throws unless a result can go there without replacing the model, its weights or one of `inputs`.
void require_room(const std::filesystem::path& output, const ModelArguments& arguments,
                  const std::vector<std::string>& inputs = {});

/// Throws if the name of an archive of arrays promises a format of arrays, audio or images that it would not be in.
void require_archive_name(const std::string& output, std::string_view choices);

/// Refuses the flags that only compiling could heed. Shapes are left to the verb.
Program load_compiled(const ModelArguments& arguments);
/// From a compiled file, or else from a model.
Program open_program(const ModelArguments& arguments);

/// The error starts with `asker`.
const Port& input_named(const std::vector<Port>& inputs, const std::string& name, std::string_view asker);

/// A single value with as many axes as the input has, since exporters write scalars as [] or [1].
Tensor shaped_for(const Port& input, const Tensor& scalar);

}  // namespace legato::cli
