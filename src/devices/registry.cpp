#include <dlfcn.h>
#include <link.h>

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

/// Those of LEGATO_PLUGIN_PATH, and then the installation's. The working folder is never searched unasked.
std::vector<Path> plugin_folders() {
  const char* const listed = secure_getenv("LEGATO_PLUGIN_PATH");
  std::vector<Path> folders;
  for (const auto folder : std::views::split(std::string_view(listed ? listed : ""), ':'))
    folders.emplace_back(folder.begin(), folder.end());
  // The loader gives a library's own path, but none for the program.
  Dl_info symbol{};
  link_map* holder = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&plugin_folders), &symbol, reinterpret_cast<void**>(&holder), RTLD_DL_LINKMAP) ==
      0)
    return folders;
  const bool is_program = *holder->l_name == 0;
  std::error_code unreadable;
  const Path own = std::filesystem::canonical(is_program ? "/proc/self/exe" : holder->l_name, unreadable);
  const bool is_in_package = !is_program && !own.filename().string().starts_with("liblegato");
  if (!unreadable) folders.push_back(own.parent_path() / (is_in_package ? "plugins" : "../lib/legato"));
  return folders;
}

/// By name. The first folder that has one counts.
std::map<std::string, Path, std::less<>> find_plugins() {
  constexpr std::string_view kPrefix = "liblegato_";
  std::map<std::string, Path, std::less<>> found;
  for (const Path& folder : plugin_folders()) {
    std::error_code unreadable;
    for (const Path& file : std::filesystem::directory_iterator(folder, unreadable)) {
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
  require(plugin != plugins.end() || name != "cuda",
          "device 'cuda' was not built, as that takes the CUDA toolkit and cuDNN; see docs/cuda.md");
  if (plugin == plugins.end()) fail("there is no device '{}'; the devices are {}", name, comma_list(devices()));
  return load_plugin(plugin->second);
}

}  // namespace

std::vector<std::string> devices() {
  std::vector<std::string> names;
  for (const auto& [name, kind] : built_in()) names.push_back(name);
  for (const auto& [name, file] : find_plugins()) {
    try {
      if (!contains(names, name) && load_plugin(file).open({}, "f32")) names.push_back(name);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it does not work here, and asking for it says why
    }
  }
  return names;
}

DeviceOptions device_options(std::string_view device) { return find_kind(device).options; }

std::unique_ptr<Device> open_device(std::string_view name, const DeviceOptions& options, std::string_view precision) {
  const DeviceKind& kind = find_kind(name);
  for (const auto& [option, value] : options) {
    if (kind.options.contains(option)) continue;
    const auto known = std::views::keys(kind.options);
    fail("device '{}' has no option '{}'; its options are {}", name, option,
         known.empty() ? "none" : comma_list(known));
  }
  require(contains(kind.precisions, precision), "device '{}' has no precision '{}'; it has {}, fixed", name, precision,
          comma_list(kind.precisions));
  return kind.open(options, precision);
}

}  // namespace legato
