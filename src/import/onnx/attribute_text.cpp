#include "import/onnx/attribute_text.hpp"

#include <charconv>
#include <ranges>

#include "graph/error.hpp"

namespace legato::onnx {
namespace {

template <class T>
T number(std::string_view name, std::string_view text, std::string_view kind) {
  text = trimmed(text);
  T value{};
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), value);
  require(problem == std::errc() && end == text.end(), "attribute '{}' holds '{}', which is not {}", name, text, kind);
  return value;
}

template <class T>
void parse_list(std::string_view name, std::string_view text, std::vector<T>& values) {
  for (const auto item : std::views::split(trimmed(text), ','))
    parse_attribute(name, {item.begin(), item.end()}, values.emplace_back());
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

void parse_attribute(std::string_view name, std::string_view text, Index& value) {
  const std::string word = lower_case(trimmed(text));
  value = word == "true" || word == "false" ? Index{word == "true"} : number<Index>(name, text, "an integer");
}

// Through a double, since writers give its limits for "no limit".
void parse_attribute(std::string_view name, std::string_view text, float& value) {
  value = static_cast<float>(number<double>(name, text, "a number"));
}

void parse_attribute(std::string_view, std::string_view text, std::string& value) { value = lower_case(trimmed(text)); }
void parse_attribute(std::string_view name, std::string_view text, Extents& values) { parse_list(name, text, values); }
void parse_attribute(std::string_view name, std::string_view text, std::vector<float>& values) {
  parse_list(name, text, values);
}
void parse_attribute(std::string_view name, std::string_view text, std::vector<std::string>& values) {
  parse_list(name, text, values);
}

}  // namespace legato::onnx
