// What both halves of the C interface use.
#pragma once

#include <legato/legato.h>

#include <legato/legato.hpp>

#include "graph/error.hpp"

struct legato_program {
  explicit legato_program(legato::Program compiled);

  legato::Program program;
  std::array<std::vector<legato_port>, LEGATO_FINAL_OUTPUT + 1> ports;
  std::vector<legato::Extents> shapes;
};

namespace legato::c {

/// Keeps the message of the exception that is being handled.
legato_status report_failure() noexcept;

template <class Call>
legato_status guarded(const Call& call) noexcept {
  try {
    call();
    return LEGATO_OK;
  } catch (...) {
    return report_failure();
  }
}

template <class T>
T* given(T* pointer, std::string_view what) {
  require(pointer != nullptr, "the {} is null", what);
  return pointer;
}

template <class T>
std::span<const T> array_of(const T* first, std::size_t count, std::string_view what) {
  return {count == 0 ? first : given(first, what), count};
}

inline std::span<const std::byte> bytes_of(const void* first, std::size_t size) {
  return array_of(static_cast<const std::byte*>(first), size, "pointer to the bytes");
}

/// Stores a new object, made from what `make` returns.
template <class T, class Make>
legato_status created(T** result, const Make& make) noexcept {
  return guarded([&] {
    given(result, "place for the result");
    *result = new T{make()};
  });
}

TensorView view_of(const legato_tensor& tensor, bool needs_data = true);

}  // namespace legato::c
