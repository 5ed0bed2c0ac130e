#include <unistd.h>

#include <legato/quantize.hpp>

#include "errors.hpp"
#include "verbs.hpp"

namespace legato::cli {
namespace {

/// A terminal gets one line that changes, and a log gets a line for each tenth.
Progress progress_on_standard_error() {
  return [is_terminal = isatty(STDERR_FILENO) != 0, tenths = -1](int done, int total) mutable {
    if (is_terminal) fmt::print(stderr, "\rtrial {} of {}\033[K{}", done, total, done == total ? "\n" : "");
    else if (std::exchange(tenths, 10 * done / total) != 10 * done / total)
      fmt::print(stderr, "trial {} of {}\n", done, total);
  };
}

}  // namespace

void quantize(const QuantizeArguments& arguments) {
  if (is_compiled_file(arguments.model.path))
    fail("{} is compiled, and quantizing needs the model", arguments.model.path);
  require_room(output_of(arguments), arguments.model);
  const Model model = load(arguments.model.path);
  Options options = options_for(model, arguments.model, arguments.samples);
  options.time_axis = time_axes_for(arguments.time_axes);
  const auto [program, report] = legato::quantize(model, options, arguments.max_error, progress_on_standard_error());
  fmt::print("{}", to_string(report));
  save(program, arguments);
}

}  // namespace legato::cli
