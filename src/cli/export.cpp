#include <algorithm>
#include <legato/quantize.hpp>

#include "errors.hpp"
#include "files.hpp"
#include "summary.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

Program program_for(const ExportArguments& arguments) {
  const std::string& path = arguments.model.path;
  if (is_compiled_file(path)) {
    if (arguments.samples.are_given()) fail("{} is compiled, so its scales are settled", path);
    return load_compiled(arguments.model);
  }
  const Model model = load(path);
  Options options = options_for(model, arguments.model, arguments.samples);
  options.precision = arguments.model.precision.value_or("fixed");
  return compile(model, options);
}

}  // namespace

void export_image(const ExportArguments& arguments) {
  namespace fs = std::filesystem;
  const Program program = program_for(arguments);
  Shapes shapes = shapes_for(arguments.model);
  std::erase_if(shapes,
                [&](const auto& entry) { return std::ranges::count(program.states(), entry.first, &Port::name) > 0; });
  const EmbeddedImage image = export_embedded(program, arguments.name.value_or("model"), shapes);

  const fs::path folder = arguments.folder;
  fs::create_directories(folder);
  for (const auto& [name, text] : image.files) require_room(folder / name, arguments.model, arguments.samples.files);
  std::vector<std::string> paths;
  for (const auto& [name, text] : image.files) write_file(paths.emplace_back(folder / name), text);
  if (arguments.model.prints_json) {
    Json result;
    result.set("files", paths).set("flash_bytes", image.flash_bytes).set("state_bytes", image.state_bytes);
    return result.set("scratch_bytes", image.scratch_bytes).print();
  }
  for (const std::string& path : paths) fmt::print("{}\n", path);
  print_rows({{"flash", fmt::format("{} ({} bytes), and about 1 KiB of code", format_bytes(image.flash_bytes),
                                    image.flash_bytes)},
              {"RAM", fmt::format("{} ({} bytes of state and {} of scratch)",
                                  format_bytes(image.state_bytes + image.scratch_bytes), image.state_bytes,
                                  image.scratch_bytes)}});
}

}  // namespace legato::cli
