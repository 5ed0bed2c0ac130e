#include <legato/quantize.hpp>

#include "errors.hpp"
#include "meter.hpp"
#include "verbs.hpp"

namespace legato::cli {

void quantize(const QuantizeArguments& arguments) {
  if (is_compiled_file(arguments.model.path))
    fail("{} is compiled, and quantizing needs the model", arguments.model.path);
  require_room(output_of(arguments), arguments.model, arguments.samples.files);
  const Model model = load(arguments.model.path);
  Options options = options_for(model, arguments.model, arguments.samples);
  options.time_axis = time_axes_for(arguments.time_axes);
  const auto [program, report] = [&] {
    Meter meter("trial", {});
    return legato::quantize(model, options, arguments.max_error, [&](int done, int total) { meter.show(done, total); });
  }();
  if (!arguments.model.prints_json) fmt::print("{}", to_string(report));
  save(program, arguments, Json().set("report", report));
}

}  // namespace legato::cli
