// The inside of a `Dim`, for its own algebra and for compiled files.
#pragma once

#include <climits>

#include "graph/dim.hpp"

namespace legato {

/// A factor that polynomial algebra cannot look into. Its structural hash is its identity.
struct Dim::Atom {
  enum Kind : std::uint8_t { symbol, quotient, maximum, minimum, broadcast };
  Kind kind = symbol;
  Dim a, b;  // For a symbol, `a` is its number.
  double lowest = 0, highest = 0;
  std::string name;
  std::uint64_t hash = 0;
  int first_symbol = INT_MAX, last_symbol = -1;
  int size = 1;  // Of the expression written out, up to a cap.
  Index period = 1;
  int depth = 1;
};

struct Dim::Term {
  Index coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;  // Sorted by hash.
};

}  // namespace legato
