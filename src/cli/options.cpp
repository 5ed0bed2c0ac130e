#include "options.hpp"

#include <algorithm>
#include <string_view>

#include "../file/replace.hpp"
#include "errors.hpp"
#include "files.hpp"
#include "summary.hpp"
#include "text.hpp"

namespace legato::cli {
namespace {

/// One NAME=VALUE given to a flag.
class Assignment {
 public:
  Assignment(std::string_view flag, std::string_view form, std::string_view text)
      : flag_(flag), form_(form), text_(text), equals_(text.rfind('=')) {
    if (equals_ == std::string_view::npos || equals_ == 0) reject();
  }

  std::string name() const { return std::string(text_.substr(0, equals_)); }
  std::string_view value() const { return text_.substr(equals_ + 1); }
  [[noreturn]] void reject() const { throw UsageError(fmt::format("{} takes {}, not '{}'", flag_, form_, text_)); }

 private:
  std::string_view flag_, form_, text_;
  std::size_t equals_;
};

template <class T>
std::map<std::string, T> named_numbers(std::string_view flag, std::string_view form,
                                       const std::vector<std::string>& texts) {
  std::map<std::string, T> numbers;
  for (const std::string& text : texts) {
    const Assignment given(flag, form, text);
    const std::optional<T> number = parse_number<T>(given.value());
    if (!number) given.reject();
    numbers[given.name()] = *number;
  }
  return numbers;
}

Extents shape_of(const Assignment& shape) {
  const std::optional<Extents> extents = parse_extents(shape.value());
  if (!extents || std::ranges::any_of(*extents, [](Index size) { return size < -1; })) shape.reject();
  return *extents;
}

Tensor scalar_of(const Assignment& constant) {
  const std::string_view text = constant.value();
  if (text == "true" || text == "false") return Tensor::scalar(text == "true");
  if (const auto integer = parse_number<std::int64_t>(text)) return Tensor::scalar(*integer);
  if (const auto real = parse_number<double>(text)) return Tensor::scalar(*real);
  constant.reject();
}

Tensor constant_for(const Model& model, const Assignment& constant) {
  const Tensor value = scalar_of(constant);
  const Port& input = input_named(model.inputs(), constant.name(), "--set");
  // The library converts only exact values, and a decimal such as 0.1 means the nearest float.
  return shaped_for(input, is_floating(input.dtype) ? value.cast(input.dtype) : value);
}

}  // namespace

const Port& input_named(const std::vector<Port>& inputs, const std::string& name, std::string_view asker) {
  const auto input = std::ranges::find(inputs, name, &Port::name);
  if (input == inputs.end()) fail("{}: there is no input '{}'; the inputs are {}", asker, name, quoted_names(inputs));
  return *input;
}

Tensor shaped_for(const Port& input, const Tensor& scalar) {
  return scalar.reshaped(Extents(input.shape ? input.shape->size() : 0, 1));
}

Shapes shapes_for(const ModelArguments& arguments) {
  Shapes shapes;
  for (const std::string& text : arguments.shapes) {
    const Assignment shape("--shape", "NAME=SIZE,SIZE,...", text);
    shapes[shape.name()] = shape_of(shape);
  }
  return shapes;
}

std::map<std::string, int> time_axes_for(const std::vector<std::string>& texts) {
  return named_numbers<int>("--time-axis", "NAME=AXIS", texts);
}

std::map<std::string, double> numbers_for(std::string_view flag, const std::vector<std::string>& texts) {
  return named_numbers<double>(flag, "NAME=NUMBER", texts);
}

void require_room(const std::filesystem::path& output, const ModelArguments& arguments,
                  const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  std::vector<fs::path> own_files{arguments.path, fs::path(arguments.path).replace_extension(".bin")};
  if (std::error_code absent; fs::exists(output, absent) && !is_compiled_file(arguments.path)) {
    const Model model = load_structure(arguments.path);
    own_files.insert(own_files.end(), model.external_files().begin(), model.external_files().end());
  }
  for (const fs::path& own : own_files)
    if (std::error_code absent; fs::equivalent(own, output, absent))
      fail("{} is the model itself, or its weights; give another name", output.string());
  for (const std::string& input : inputs)
    for (const std::string& path : {input, input.substr(input.find('=') + 1)})
      if (std::error_code absent; fs::equivalent(path, output, absent))
        fail("{} is an input; give another name", output.string());
  file::require_writable(output);
}

void require_archive_name(const std::string& output, std::string_view choices) {
  const std::string kind = output == "-" ? "standard output" : extension_of(output);
  if (!kind.empty() && kind != ".npz") throw UsageError(fmt::format("-o writes {}, not {}", choices, kind));
}

Program load_compiled(const ModelArguments& arguments) {
  if (arguments.precision || arguments.weights || !arguments.constants.empty() || !arguments.state.empty())
    fail("{} is compiled, so its precision, weights, constants and states are settled", arguments.path);
  Program program = load_program(arguments.path, {arguments.device, arguments.threads});
  for (const auto& [name, shape] : shapes_for(arguments)) {
    const Port& input = input_named(program.inputs(), name, "--shape");
    const auto agrees = [](const Axis& axis, Index size) { return size < 0 || axis.size.value_or(size) == size; };
    if (!std::ranges::equal(input.shape.value(), shape, agrees))
      fail("--shape does not fit input '{}', which is {}", name, to_string(input));
  }
  return program;
}

Program open_program(const ModelArguments& arguments) {
  if (is_compiled_file(arguments.path)) return load_compiled(arguments);
  const Model model = load(arguments.path);
  return compile(model, options_for(model, arguments));
}

Options options_for(const Model& model, const ModelArguments& arguments) {
  Options options{.shapes = shapes_for(arguments), .auto_state = arguments.finds_state && arguments.state.empty()};
  options.device = arguments.device.value_or(options.device);
  options.threads = arguments.threads.value_or(options.threads);
  options.precision = arguments.precision.value_or(options.precision);
  options.weights = arguments.weights.value_or(options.weights);
  for (const std::string& text : arguments.constants) {
    const Assignment constant("--set", "NAME=NUMBER", text);
    options.constants[constant.name()] = constant_for(model, constant);
  }
  for (const std::string& text : arguments.state) {
    if (text == "auto" || text == "none") {
      if (arguments.state.size() > 1) throw UsageError(fmt::format("--state {} goes with no other --state", text));
      options.auto_state = text == "auto";
    } else {
      const Assignment pair("--state", "auto, none or INPUT=OUTPUT", text);
      options.state.push_back({pair.name(), std::string(pair.value())});
    }
  }
  return options;
}

}  // namespace legato::cli
