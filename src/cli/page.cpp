#include "page.hpp"

#include "files.hpp"
#include "json.hpp"

namespace legato::cli {

void write_page(const std::filesystem::path& path, const Inspection& inspection) {
  constexpr std::string_view page =
#include "page.html.inc"
      ;
  constexpr std::string_view place = "/* data */";
  std::vector<std::string> inputs;
  for (const auto& [name, tensor] : inspection.inputs) inputs.push_back(name + " " + to_string(tensor));
  Json data;
  data.set("title", inspection.title).set("device", inspection.device).set("inputs", inputs);
  data.set("plan", inspection.plan).set("profile", inspection.profile).set("calls", inspection.profiled_calls);

  std::string text(page.substr(0, page.find(place)));
  // Only a '<' could end the script that holds it.
  for (const char letter : data.text()) letter == '<' ? text += "\\u003c" : text += letter;
  write_file(path, text.append(page.substr(page.find(place) + place.size())));
}

}  // namespace legato::cli
