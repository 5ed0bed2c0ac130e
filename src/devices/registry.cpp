#include <dlfcn.h>

#include <legato/legato.hpp>
#include <ranges>

#include "devices/cpu/cpu.hpp"
#include "devices/reference/reference.hpp"

namespace legato {
namespace {

using Path = std::filesystem::path;

const std::map<std::string, DeviceKind, std::less<>>& built_in() {
  static const std::map<std::string, DeviceKind, std::less<>> kinds{{"cpu", cpu::kind()},
                                                                    {"reference", reference::kind()}};
  return kinds;
}

/// By name. The first folder of LEGATO_PLUGIN_PATH that has one counts; the working folder is never searched unasked.
std::map<std::string, Path, std::less<>> find_plugins() {
  constexpr std::string_view kPrefix = "liblegato_";
  const char* const folders = secure_getenv("LEGATO_PLUGIN_PATH");
  std::map<std::string, Path, std::less<>> found;
  for (const auto folder : std::views::split(std::string_view(folders ? folders : ""), ':')) {
    std::error_code unreadable;
    for (const Path& file : std::filesystem::directory_iterator(Path(folder.begin(), folder.end()), unreadable)) {
      const std::string stem = file.stem();
      if (stem.starts_with(kPrefix) && file.extension() == ".so") found.emplace(stem.substr(kPrefix.size()), file);
    }
  }
  return found;
}

/// The library stays loaded, since programs may outlive anything here.
const DeviceKind& load_plugin(const Path& file) {
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library ? dlsym(library, "legato_device") : nullptr;
  if (entry == nullptr)
    fail("cannot load the device: {}", dlerror());  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
  const DeviceKind* kind = reinterpret_cast<const DeviceKind* (*)(const char*)>(entry)(std::string(version()).c_str());
  require(kind != nullptr, "{} was built for another version than Legato {}", file.string(), version());
  return *kind;
}

const DeviceKind& find_kind(std::string_view name) {
  if (const auto own = built_in().find(name); own != built_in().end()) return own->second;
  const auto plugins = find_plugins();
  const auto plugin = plugins.find(name);
  if (plugin == plugins.end()) fail("there is no device '{}'; the devices are {}", name, comma_list(devices()));
  return load_plugin(plugin->second);
}

}  // namespace

std::vector<std::string> devices() {
  std::vector<std::string> names;
  for (const auto& [name, kind] : built_in()) names.push_back(name);
  for (const auto& [name, file] : find_plugins()) {
    try {
      if (!contains(names, name) && load_plugin(file).open({})) names.push_back(name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it does not work here, and asking for it says why
    }
  }
  return names;
}

DeviceOptions device_options(std::string_view device) { return find_kind(device).options; }

std::unique_ptr<Device> open_device(std::string_view name, const DeviceOptions& options) {
  const DeviceKind& kind = find_kind(name);
  for (const auto& [option, value] : options) {
    if (kind.options.contains(option)) continue;
    const auto known = std::views::keys(kind.options);
    fail("device '{}' has no option '{}'; its options are {}", name, option,
         known.empty() ? "none" : comma_list(known));
  }
  return kind.open(options);
}

}  // namespace legato
