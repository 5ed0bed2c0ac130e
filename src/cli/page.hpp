// The page of `legato inspect --html`.
#pragma once

#include <legato/legato.hpp>

#include "feeds.hpp"

namespace legato::cli {

struct Inspection {
  std::string title, device;
  std::vector<Array> inputs;
  PlanInfo plan;
  std::vector<StepProfile> profile;
  Index profiled_calls;
};

void write_page(const std::filesystem::path& path, const Inspection& inspection);

}  // namespace legato::cli
