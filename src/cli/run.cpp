#include "feeds.hpp"
#include "npz.hpp"
#include "summary.hpp"
#include "verbs.hpp"

namespace legato::cli {

void run(const RunArguments& arguments) {
  if (arguments.output) {
    require_archive_name(*arguments.output, ".npz");
    require_room(*arguments.output, arguments.model, arguments.inputs.files);
  }
  const Program program = open_program(arguments.model);
  const std::vector<Array> feeds = read_feeds(arguments.inputs, program);

  Stream instance = program.stream();
  const Outputs outputs = instance.run(connect(feeds, instance));

  if (arguments.output) {
    std::vector<Array> arrays;
    for (const auto& [name, tensor] : outputs) arrays.push_back({name, tensor});
    write_npz(*arguments.output, arrays);
    if (arguments.model.prints_json) Json().set("file", *arguments.output).print();
  } else if (arguments.model.prints_json) {
    Json values;
    for (const auto& [name, tensor] : outputs) values.set(name, tensor);
    Json().set("outputs", values).print();
  } else {
    Rows rows;
    for (const auto& [name, tensor] : outputs) rows.emplace_back(name, to_string(tensor) + "  " + summarize(tensor));
    print_rows(rows);
  }
  warn_of_saturation(program);
}

}  // namespace legato::cli
