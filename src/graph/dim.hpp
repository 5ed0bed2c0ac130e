// Symbolic dimensions: polynomials over symbols, floor division, minimum and maximum.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "graph/error.hpp"

namespace legato {

/// The longest that an open axis may be. Exporters write this number, or more, for "to the end".
constexpr Index kMaxOpenAxis = 1'000'000'000;

constexpr int kMaxSymbols = 1 << 22;

class Symbols;

/// An integer that may depend on the inputs' shapes. Equal polynomials compare equal, so `a == b`
/// proves equality, while `a != b` only says that it is not known.
class Dim {
 public:
  Dim(Index value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor): a number is a Dim

  /// The length of an open axis.
  static Dim axis(int symbol, std::string name);
  /// The value of a scalar input, which may be any integer.
  static Dim scalar(int symbol, std::string name);

  bool is_constant() const { return terms_ == nullptr; }
  /// Throws unless it is constant.
  Index value() const;
  /// Bounds that hold for all values of the symbols; they may be infinite.
  double lowest() const;
  double highest() const;
  /// The lowest and the highest symbol that it depends on: INT_MAX and -1 for a constant.
  int first_symbol() const;
  int last_symbol() const;
  /// Whether it depends on `symbol` other than by broadcasting against it.
  bool grows_with(int symbol) const;
  /// A step of the symbols that all its divisions by numbers go into evenly, up to a cap of `kMaxOpenAxis`.
  Index period() const;
  Index evaluate(Symbols& symbols) const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  /// The length that two axes broadcast to. Two constants must be compatible.
  friend Dim broadcast(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

  // It is a constant plus terms, which dim_parts.hpp describes.
  struct Atom;
  struct Term;
  Index constant() const { return constant_; }
  std::span<const Term> terms() const;

 private:
  explicit Dim(Atom atom);
  Dim(Index constant, std::vector<Term> terms);
  std::uint64_t hash() const;

  Index constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;
};

Dim floor_div(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);

inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
inline Dim clamp(const Dim& x, const Dim& low, const Dim& high) { return min(max(x, low), high); }

/// Conditions are 1 where they hold and 0 elsewhere.
inline Dim is_less(const Dim& a, const Dim& b) { return clamp(b - a, 0, 1); }
inline Dim is_equal(const Dim& a, const Dim& b) { return 1 - is_less(a, b) - is_less(b, a); }

/// The symbols' values for one call. It notes which ones were read, as only those tell calls apart.
class Symbols {
 public:
  void set(int symbol, Index value);
  bool was_read(int symbol) const { return symbol < std::ssize(entries_) && entries_[symbol].was_read; }
  /// The same values, with none of them read yet.
  Symbols unread() const;
  bool agrees_where_read(const Symbols& other) const;

  using Reads = std::vector<std::pair<int, Index>>;
  /// The symbols that were read, each with its value.
  Reads reads() const;
  /// Reads those symbols, if all have those values.
  bool read_again(const Reads& reads);

 private:
  friend class Dim;
  struct Entry {
    Index value = 1;  // Of a symbol that was never set.
    bool was_read = false;
  };
  Entry& entry(int symbol);

  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, Index> known_;  // Expressions share subtrees; evaluate each once.
};

}  // namespace legato

template <>
struct fmt::formatter<legato::Dim> : legato::FormatAsString<legato::Dim> {};
