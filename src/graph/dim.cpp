#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "graph/dim_parts.hpp"

namespace legato {

namespace {

using Atom = Dim::Atom;
using Term = Dim::Term;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::size_t kMaxTerms = 256;
constexpr int kMaxSizeToInspect = 4096;

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ (hash >> 29) ^ value) * 0x9e3779b97f4a7c15 + 1;
  return (hash ^ (hash >> 32)) * 0xd6e8feb86659fd93;
}

Index sum(Index a, Index b) {
  Index result = 0;
  require(!__builtin_add_overflow(a, b, &result), "a size overflows: {} + {}", a, b);
  return result;
}

Index product(Index a, Index b) {
  Index result = 0;
  require(!__builtin_mul_overflow(a, b, &result), "a size overflows: {} * {}", a, b);
  return result;
}

Index quotient(Index a, Index b) {
  require(b != 0, "a size is divided by zero");
  if (b == -1) return product(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

bool by_hash(const std::shared_ptr<const Atom>& a, const std::shared_ptr<const Atom>& b) { return a->hash < b->hash; }

bool before(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.factors, b.factors, by_hash);
}

std::pair<double, double> bounds(const Term& term) {
  const auto times = [](double a, double b) { return a == 0 || b == 0 ? 0 : a * b; };
  auto low = static_cast<double>(term.coefficient);
  double high = low;
  for (const auto& atom : term.factors) {
    std::tie(low, high) = std::minmax(
        {times(low, atom->lowest), times(low, atom->highest), times(high, atom->lowest), times(high, atom->highest)});
  }
  return {low, high};
}

}  // namespace

Dim::Dim(Index constant, std::vector<Term> terms) : constant_(constant) {
  std::ranges::sort(terms, before);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) constant_ = sum(constant_, term.coefficient);
    else if (merged.empty() || before(merged.back(), term)) merged.push_back(std::move(term));
    else merged.back().coefficient = sum(merged.back().coefficient, term.coefficient);
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  require(merged.size() <= kMaxTerms, "a size has more than {} terms", kMaxTerms);
  if (!merged.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
}

Dim::Dim(Atom atom) {
  const bool commutes = atom.kind != Atom::symbol && atom.kind != Atom::quotient;
  if (commutes && atom.a.hash() > atom.b.hash()) std::swap(atom.a, atom.b);
  atom.hash = mix(mix(mix(0, atom.kind), atom.a.hash()), atom.b.hash());
  atom.first_symbol =
      atom.kind == Atom::symbol ? atom.last_symbol : std::min(atom.a.first_symbol(), atom.b.first_symbol());
  atom.last_symbol = std::max({atom.last_symbol, atom.a.last_symbol(), atom.b.last_symbol()});
  for (const Dim* operand : {&atom.a, &atom.b})
    for (const Term& term : operand->terms())
      for (const auto& factor : term.factors) {
        atom.size = std::min(atom.size + factor->size, kMaxSizeToInspect);
        atom.depth = std::max(atom.depth, factor->depth + 1);
      }
  atom.period = std::min(std::lcm(atom.a.period(), atom.b.period()), kMaxOpenAxis);
  if (atom.kind == Atom::quotient && atom.b.is_constant())
    atom.period =
        std::min(atom.period * std::abs(std::clamp(atom.b.constant_, -kMaxOpenAxis, kMaxOpenAxis)), kMaxOpenAxis);
  terms_ = std::make_shared<const std::vector<Term>>(1, Term{1, {std::make_shared<const Atom>(std::move(atom))}});
}

Dim Dim::axis(int symbol, std::string name) {
  return Dim(Atom{.a = symbol, .highest = kMaxOpenAxis, .name = std::move(name), .last_symbol = symbol});
}

Dim Dim::scalar(int symbol, std::string name) {
  return Dim(
      Atom{.a = symbol, .lowest = -kInfinity, .highest = kInfinity, .name = std::move(name), .last_symbol = symbol});
}

std::span<const Term> Dim::terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }

std::uint64_t Dim::hash() const {
  std::uint64_t hash = mix(0, constant_);
  for (const Term& term : terms()) {
    hash = mix(hash, term.coefficient);
    for (const auto& atom : term.factors) hash = mix(hash, atom->hash);
  }
  return hash;
}

Index Dim::value() const {
  require(is_constant(), "the size {} must be fixed; give the input shapes when compiling", *this);
  return constant_;
}

double Dim::lowest() const {
  auto total = static_cast<double>(constant_);
  for (const Term& term : terms()) total += bounds(term).first;
  return total;
}

double Dim::highest() const {
  auto total = static_cast<double>(constant_);
  for (const Term& term : terms()) total += bounds(term).second;
  return total;
}

int Dim::first_symbol() const {
  int first = INT_MAX;
  for (const Term& term : terms())
    for (const auto& atom : term.factors) first = std::min(first, atom->first_symbol);
  return first;
}

int Dim::last_symbol() const {
  int last = -1;
  for (const Term& term : terms())
    for (const auto& atom : term.factors) last = std::max(last, atom->last_symbol);
  return last;
}

bool Dim::grows_with(int symbol) const {
  const auto grows = [&](const auto& atom) {
    if (atom->last_symbol < symbol || atom->kind == Atom::broadcast) return false;
    if (atom->kind == Atom::symbol) return atom->last_symbol == symbol;
    return atom->size == kMaxSizeToInspect || atom->a.grows_with(symbol) || atom->b.grows_with(symbol);
  };
  return std::ranges::any_of(terms(), [&](const Term& term) { return std::ranges::any_of(term.factors, grows); });
}

Index Dim::period() const {
  Index period = 1;
  for (const Term& term : terms())
    for (const auto& atom : term.factors) period = std::min(std::lcm(period, atom->period), kMaxOpenAxis);
  return period;
}

Index Dim::evaluate(Symbols& symbols) const {
  const auto value_of = [&](const Atom& atom) {
    if (atom.kind == Atom::symbol) {
      Symbols::Entry& entry = symbols.entry(atom.last_symbol);
      entry.was_read = true;
      return entry.value;
    }
    if (const auto known = symbols.known_.find(atom.hash); known != symbols.known_.end()) return known->second;
    const Index a = atom.a.evaluate(symbols);
    const Index b = atom.b.evaluate(symbols);
    Index value = a == 1 ? b : a;
    if (atom.kind == Atom::quotient) value = quotient(a, b);
    if (atom.kind == Atom::maximum) value = std::max(a, b);
    if (atom.kind == Atom::minimum) value = std::min(a, b);
    return symbols.known_[atom.hash] = value;
  };
  Index total = constant_;
  for (const Term& term : terms()) {
    Index value = term.coefficient;
    for (const auto& atom : term.factors) value = product(value, value_of(*atom));
    total = sum(total, value);
  }
  return total;
}

Symbols::Entry& Symbols::entry(int symbol) {
  require(symbol >= 0 && symbol < kMaxSymbols, "a program has up to {} open sizes", kMaxSymbols);
  if (symbol >= std::ssize(entries_)) entries_.resize(symbol + 1);
  return entries_[symbol];
}

void Symbols::set(int symbol, Index value) {
  if (std::exchange(entry(symbol).value, value) != value) known_.clear();
}

Symbols Symbols::unread() const {
  Symbols copy;
  for (const Entry& own : entries_) copy.entries_.push_back({own.value});
  return copy;
}

bool Symbols::agrees_where_read(const Symbols& other) const {
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const Entry theirs = i < other.entries_.size() ? other.entries_[i] : Entry();
    if (entries_[i].was_read && entries_[i].value != theirs.value) return false;
  }
  return true;
}

Symbols::Reads Symbols::reads() const {
  Reads found;
  for (int symbol = 0; symbol < std::ssize(entries_); ++symbol)
    if (entries_[symbol].was_read) found.emplace_back(symbol, entries_[symbol].value);
  return found;
}

bool Symbols::read_again(const Reads& reads) {
  for (const auto& [symbol, value] : reads)
    if (symbol < 0 || symbol >= kMaxSymbols || entry(symbol).value != value) return false;
  for (const auto& [symbol, value] : reads) entry(symbol).was_read = true;
  return true;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim result = a.is_constant() ? b : a;
    result.constant_ = sum(a.constant_, b.constant_);
    return result;
  }
  std::vector<Term> terms = *a.terms_;
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return {sum(a.constant_, b.constant_), std::move(terms)};
}

Dim operator*(const Dim& a, const Dim& b) {
  const Index constant = product(a.constant_, b.constant_);
  if (a.is_constant() && b.is_constant()) return constant;
  std::vector<Term> terms;
  for (const Term& x : a.terms()) terms.push_back({product(x.coefficient, b.constant_), x.factors});
  for (const Term& y : b.terms()) {
    terms.push_back({product(y.coefficient, a.constant_), y.factors});
    for (const Term& x : a.terms()) {
      Term& term = terms.emplace_back(Term{product(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), by_hash);
    }
  }
  return {constant, std::move(terms)};
}

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || a.hash() == b.hash());
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return quotient(a.constant_, b.constant_);

  require(b != 0, "a size is divided by zero");
  if (!a.is_constant() && a.terms().size() == b.terms().size()) {
    const Index times = quotient(a.terms().front().coefficient, b.terms().front().coefficient);
    if (a == b * times) return times;
  }

  // Terms that a single-term divisor goes into exactly come out of the quotient.
  std::vector<Term> whole;
  Dim rest = a;
  Index whole_constant = 0;
  if (b.is_constant() || (b.constant_ == 0 && b.terms().size() == 1)) {
    const Term divisor = b.is_constant() ? Term{b.constant_, {}} : b.terms().front();
    std::vector<Term> left;
    for (const Term& term : a.terms()) {
      const Index times = quotient(term.coefficient, divisor.coefficient);
      if (times * divisor.coefficient != term.coefficient ||
          !std::ranges::includes(term.factors, divisor.factors, by_hash)) {
        left.push_back(term);
        continue;
      }
      whole.push_back({times, {}});
      std::ranges::set_difference(term.factors, divisor.factors, std::back_inserter(whole.back().factors), by_hash);
    }
    if (b.is_constant()) whole_constant = quotient(a.constant_, b.constant_);
    rest = Dim(a.constant_ - whole_constant * b.constant_, std::move(left));
  }
  Dim result(whole_constant, std::move(whole));
  if (rest == 0 || (rest.is_constant() && b.is_constant())) return result;

  Atom atom{.kind = Atom::quotient, .a = rest, .b = b, .lowest = -kInfinity, .highest = kInfinity};
  if (b.is_constant() && b.constant_ > 0) {
    atom.lowest = std::floor(rest.lowest() / b.lowest());
    atom.highest = std::floor(rest.highest() / b.lowest());
  } else if (rest.lowest() >= 0 && b.lowest() >= 0) {
    atom.lowest = 0;
    atom.highest = rest.highest();
  }
  return result + Dim(std::move(atom));
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.constant_, b.constant_);
  if (a.lowest() >= b.highest()) return a;
  if (b.lowest() >= a.highest()) return b;
  const Dim difference = a - b;
  if (difference.lowest() >= 0) return a;
  if (difference.highest() <= 0) return b;
  return Dim(Atom{Atom::maximum, a, b, std::max(a.lowest(), b.lowest()), std::max(a.highest(), b.highest())});
}

Dim min(const Dim& a, const Dim& b) {
  const Dim larger = max(a, b);
  if (larger == a) return b;
  if (larger == b) return a;
  return Dim(Atom{Atom::minimum, a, b, std::min(a.lowest(), b.lowest()), std::min(a.highest(), b.highest())});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant()) return a;
  if (b.is_constant()) return b;
  const auto absorbs = [](const Dim& x, const Dim& y) {
    const Atom& atom = *x.terms().front().factors.front();
    return atom.kind == Atom::broadcast && (atom.a == y || atom.b == y) && x == Dim(atom);
  };
  if (absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  return Dim(Atom{Atom::broadcast, a, b, 0, std::max(a.highest(), b.highest())});
}

std::string to_string(const Dim& dim) {
  constexpr int kMaxSizeToPrint = 16;
  std::string text;
  for (const Term& term : dim.terms()) {
    std::vector<std::string> factors;
    if (std::abs(term.coefficient) != 1) factors.push_back(std::to_string(std::abs(term.coefficient)));
    for (const auto& atom : term.factors) {
      constexpr std::array kNames{"", "div", "max", "min", "broadcast"};
      if (atom->kind == Atom::symbol) factors.push_back(atom->name.empty() ? "?" : atom->name);
      else if (atom->size > kMaxSizeToPrint) factors.emplace_back("?");
      else factors.push_back(fmt::format("{}({}, {})", kNames.at(atom->kind), atom->a, atom->b));
    }
    if (term.coefficient < 0) text += "-";
    else if (!text.empty()) text += "+";
    text += fmt::format("{}", fmt::join(factors, "*"));
  }
  if (text.empty()) return std::to_string(dim.constant_);
  return dim.constant_ == 0 ? text : fmt::format("{}{:+}", text, dim.constant_);
}

}  // namespace legato
