#include "page.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "../file/replace.hpp"

namespace legato {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanInfo::Buffer, region, offset, bytes, first_step, last_step)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanInfo::Step, node, kernel, reads, writes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanInfo::Value, node, operation, shape, inputs, buffers, strides,
                                                  view_of)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(PlanInfo, weight_bytes, state_bytes, scratch_bytes, alive_bytes,
                                                  temporary_bytes, buffers, steps, values)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_ONLY_SERIALIZE(StepProfile, node, kernel, seconds, multiply_adds, bytes,
                                                  share_of_ceiling)

void cli::write_page(const std::filesystem::path& path, const Inspection& inspection) {
  constexpr std::string_view page =
#include "page.html.inc"
      ;
  constexpr std::string_view place = "/* data */";
  nlohmann::json data{{"title", inspection.title},         {"device", inspection.device},
                      {"inputs", nlohmann::json::array()}, {"plan", inspection.plan},
                      {"profile", inspection.profile},     {"calls", inspection.profiled_calls}};
  for (const auto& [name, tensor] : inspection.inputs) data["inputs"].push_back(name + " " + to_string(tensor));
  file::replace(path, [&](const std::filesystem::path& draft) {
    std::ofstream file(draft);
    file << page.substr(0, page.find(place));
    // Only a '<' could end the script that holds it.
    for (const char letter : data.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))
      letter == '<' ? file << "\\u003c" : file << letter;
    return !(file << page.substr(page.find(place) + place.size()) << std::flush).fail();
  });
}

}  // namespace legato
