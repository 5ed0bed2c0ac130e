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

/// Reads sizes such as "1,576" or "3, ". No sizes at all are a scalar's.
inline std::optional<Extents> parse_extents(std::string_view text) {
  Extents extents;
  while (!trimmed(text).empty()) {
    const std::string_view item = text.substr(0, text.find(','));
    const std::optional<Index> size = parse_number<Index>(trimmed(item));
    if (!size) return std::nullopt;
    extents.push_back(*size);
    text.remove_prefix(std::min(item.size() + 1, text.size()));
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
