#include "../file/replace.hpp"
#include "errors.hpp"
#include "summary.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

namespace fs = std::filesystem;

Program program_for(const CompileArguments& arguments, const fs::path& output) {
  const std::string& path = arguments.model.path;
  if (is_compiled_file(path)) {
    if (!arguments.time_axes.empty() || !arguments.model.shapes.empty())
      fail("{} is compiled, so its shapes and time axes are settled", path);
    return load_compiled(arguments.model);
  }
  if (std::error_code absent; fs::equivalent(path, output, absent))
    fail("{} is the model itself; give another --output", output.string());
  const Model model = load(path);
  Options options = options_for(model, arguments.model);
  options.time_axis = time_axes_for(arguments.time_axes);
  return legato::compile(model, options);
}

}  // namespace

void compile(const CompileArguments& arguments) {
  const fs::path output = arguments.output.value_or(fs::path(arguments.model.path).replace_extension(".legato"));
  file::require_writable(output);
  const Program program = program_for(arguments, output);
  program.save(output, arguments.target);
  fmt::print("{}: {} for {}\n", output.string(), format_bytes(static_cast<Index>(fs::file_size(output))),
             arguments.target.empty() ? program.device() : arguments.target);
}

}  // namespace legato::cli
