// Small helpers for reading and writing text.
#pragma once

#include <algorithm>
#include <charconv>
#include <legato/tensor.hpp>
#include <optional>
#include <string>
#include <string_view>

namespace legato::cli {

/// The number that the whole of `text` spells.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

inline std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// The trimmed parts between separators. A last one that is empty is left out.
inline std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!trimmed(text).empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    parts.push_back(trimmed(part));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
  }
  return parts;
}

/// Reads sizes such as "1,576" or "3, ". No sizes at all are a scalar's.
inline std::optional<Extents> parse_extents(std::string_view text) {
  Extents extents;
  for (const std::string_view item : split(text, ',')) {
    const std::optional<Index> size = parse_number<Index>(item);
    if (!size) return std::nullopt;
    extents.push_back(*size);
  }
  return extents;
}

/// The names of ports for a message, such as "'input', 'sr'".
std::string quoted_names(const auto& ports) {
  std::string names;
  for (const auto& port : ports) names += (names.empty() ? "'" : ", '") + port.name + "'";
  return names.empty() ? "none" : names;
}

}  // namespace legato::cli
