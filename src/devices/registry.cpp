#include <legato/legato.hpp>

#include "devices/cpu/cpu.hpp"
#include "devices/reference/reference.hpp"

namespace legato {
namespace {

struct Entry {
  std::string_view name;
  std::unique_ptr<Device> (*open)();
};

constexpr std::array kDevices{Entry{"cpu", cpu::open}, Entry{"reference", reference::open}};

}  // namespace

std::vector<std::string> devices() {
  std::vector<std::string> names;
  names.reserve(kDevices.size());
  for (const Entry& entry : kDevices) names.emplace_back(entry.name);
  return names;
}

std::unique_ptr<Device> open_device(std::string_view name) {
  const auto* entry = std::ranges::find(kDevices, name, &Entry::name);
  require(entry != kDevices.end(), "there is no device '{}'; the devices are {}", name, comma_list(devices()));
  return entry->open();
}

}  // namespace legato
