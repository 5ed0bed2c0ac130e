#include "errors.hpp"
#include "summary.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

namespace fs = std::filesystem;

Program program_for(const CompileArguments& arguments, const fs::path& output) {
  const std::string& path = arguments.model.path;
  if (is_compiled_file(path)) {
    if (!arguments.time_axes.empty() || !arguments.model.shapes.empty() || arguments.samples.are_given())
      fail("{} is compiled, so its shapes, scales and time axes are settled", path);
    return load_compiled(arguments.model);
  }
  require_room(output, arguments.model, arguments.samples.files);
  const Model model = load(path);
  Options options = options_for(model, arguments.model, arguments.samples);
  options.time_axis = time_axes_for(arguments.time_axes);
  return legato::compile(model, options);
}

}  // namespace

void compile(const CompileArguments& arguments) { save(program_for(arguments, output_of(arguments)), arguments); }

fs::path output_of(const CompileArguments& arguments) {
  return arguments.output.value_or(fs::path(arguments.model.path).replace_extension(".legato"));
}

void save(const Program& program, const CompileArguments& arguments, Json result) {
  const fs::path output = output_of(arguments);
  program.save(output, arguments.target);
  const auto bytes = static_cast<Index>(fs::file_size(output));
  const std::string target = arguments.target.empty() ? program.device() : arguments.target;
  if (arguments.model.prints_json)
    result.set("file", output.string()).set("bytes", bytes).set("target", target).print();
  else fmt::print("{}: {} for {}\n", output.string(), format_bytes(bytes), target);
}

}  // namespace legato::cli
