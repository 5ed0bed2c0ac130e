// How the command fails.
#pragma once

#include <fmt/format.h>

#include <legato/tensor.hpp>
#include <stdexcept>
#include <utility>

namespace legato::cli {

/// The command line is malformed, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Values>
[[noreturn]] void fail(fmt::format_string<Values...> message, Values&&... values) {
  throw Error(fmt::format(message, std::forward<Values>(values)...));
}

/// Ctrl-C or a like signal, where the command has something to put back first.
struct Interruption : std::exception {
  explicit Interruption(int number) : signal(number) {}
  int signal;
};

}  // namespace legato::cli
