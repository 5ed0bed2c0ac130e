#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <legato/tensor.hpp>

namespace legato {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> message, const Args&... args) {
  throw Error(fmt::format(message, args...));
}

template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> message, const Args&... args) {
  if (!condition) [[unlikely]]
    fail<Args...>(message, args...);
}

/// "a, b, c"
template <class Range>
std::string comma_list(const Range& items) {
  return fmt::to_string(fmt::join(items.begin(), items.end(), ", "));
}

/// Runs `action`; if it fails, puts what `place` returns before the message.
template <class Place, class Action>
decltype(auto) within(const Place& place, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", place(), error.what());
  }
}

/// The formatter of a type that has `to_string`.
template <class T>
struct FormatAsString {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

inline std::string_view format_as(DType dtype) { return name_of(dtype); }

}  // namespace legato

template <>
struct fmt::formatter<legato::TensorView> : legato::FormatAsString<legato::TensorView> {};
